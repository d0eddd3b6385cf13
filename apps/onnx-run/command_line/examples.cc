#include "apps/onnx-run/command_line/examples.h"

#include <algorithm>
#include <utility>

namespace onnx_run {
namespace {

constexpr std::pair<std::string_view, std::string_view> kExamples[] = {
    {"", R"(Examples:
  onnx-run inspect model.onnx
  onnx-run model.onnx -i x=x.npy -o results
  onnx-run classifier.onnx photo.jpg --resize 256 --crop 224 --imagenet --labels labels.txt
  onnx-run bench model.onnx -p auto
  onnx-run compare model.onnx -p vulkan -p cpu

'onnx-run COMMAND --help' lists a command's flags, with more examples.)"},
    {"run", R"(Examples:
  Arrays by name, and the outputs as .npy files:
    onnx-run model.onnx -i x=x.npy -i mask=mask.pb -o results
  All the inputs in one .npz or JSON file, such as a tokenizer's output:
    onnx-run encoder.onnx tokens.json
  Values typed in:
    onnx-run model.onnx -i ids=101,7592,102 -i scale=0.5 -i 'box=[[0,0],[4,4]]'
  The five likeliest classes of a photo:
    onnx-run classifier.onnx photo.jpg --resize 256 --crop 224 --imagenet \
      --labels config.json --softmax
  A picture from a picture:
    onnx-run upscaler.onnx small.png -o results --format png)"},
    {"bench", R"(Examples:
  onnx-run bench model.onnx --dim batch=8 --threads 4
  onnx-run bench model.onnx -p vulkan --seconds 10 --profile trace.json)"},
    {"compare", R"(Examples:
  A GPU against the CPU:
    onnx-run compare model.onnx inputs.npz -p vulkan
  The CPU's compiled code against the interpreter:
    onnx-run compare model.onnx -p cpu -p reference
  Where float16 first costs more than 5%:
    onnx-run compare model.onnx -p cpu -p cpu --first-option precision=float16 --rtol 0.05)"},
    {"compile", R"(Examples:
  onnx-run compile model.onnx --shape x=1x3x224x224 -o model.fplan
  onnx-run model.fplan -i x=x.npy --option trust_plan=1)"},
    {"test", R"(Examples:
  onnx-run test cases/resnet cases/bert
  onnx-run test cases/* -p vulkan --no-fallback)"},
    {"inspect", R"(Examples:
  onnx-run inspect model.onnx -p vulkan --dim batch=4
  onnx-run inspect model.onnx --html model.html)"},
    {"providers", R"(Examples:
  onnx-run providers
  onnx-run providers --provider-folder build --json)"},
    {"conform", R"(Examples:
  onnx-run conform -p ./ferrite_provider_mine.so
  onnx-run conform -p mine:1 --provider-folder build --json)"},
};

}  // namespace

std::string_view ExamplesOf(std::string_view command) {
  const auto* found =
      std::ranges::find_if(kExamples, [&](const auto& entry) { return entry.first == command; });
  return found != std::end(kExamples) ? found->second : "";
}

}  // namespace onnx_run
