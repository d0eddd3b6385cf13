#include <algorithm>

#include "apps/onnx-run/commands/commands.h"
#include "apps/onnx-run/files.h"
#include "apps/onnx-run/formats/labels.h"
#include "apps/onnx-run/formats/npy.h"
#include "apps/onnx-run/inputs/inputs.h"
#include "apps/onnx-run/messages.h"
#include "apps/onnx-run/pictures/tensors.h"
#include "apps/onnx-run/results/summary.h"
#include "apps/onnx-run/system.h"

namespace onnx_run {
namespace {

constexpr size_t kDefaultTop = 5;

StatusOr<RankingRequest> ReadRankingRequest(const Arguments& arguments) {
  const std::string& path = arguments.labels_file;
  const bool is_implied = !path.empty() || arguments.applies_softmax;
  RankingRequest request = {arguments.top.value_or(is_implied ? kDefaultTop : 0),
                            arguments.applies_softmax};
  if (path.empty()) return request;
  LET(bytes, ReadFile(path));
  LET(labels, Within(path, DecodeLabels(bytes, path)));
  if (labels.empty()) return Failure(path, ": there are no labels in it");
  request.labels = std::move(labels);
  return request;
}

// Each file is named by what follows output_K. Only a tensor of numbers can be an .npy file.
StatusOr<std::vector<Member>> EncodeOutput(const NamedValue& output, const ferrite_port& port,
                                           const Session& session, const Arguments& arguments) {
  std::vector<Member> files;
  if (arguments.output_format == "png") {
    LET(pictures, TensorToPictures(output, session, arguments.pictures));
    for (const Picture& picture : pictures) {
      LET(bytes, EncodePng(picture));
      files.push_back({pictures.size() == 1 ? ".png" : absl::StrCat("_", files.size(), ".png"),
                       std::move(bytes)});
    }
    if (!files.empty()) return files;
  }
  const Tensor tensor(output.value);
  const int32_t kind = port.kind == FERRITE_VALUE_OPTIONAL ? port.kind : output.value.kind();
  const bool is_pb = arguments.output_format == "pb" || kind != FERRITE_VALUE_TENSOR ||
                     tensor.dtype() == FERRITE_STRING;
  LET(bytes, is_pb ? EncodePb(output, kind) : EncodeNpy(tensor));
  files.push_back({is_pb ? ".pb" : ".npy", std::move(bytes)});
  return files;
}

Status SaveOutputs(std::span<const NamedValue> outputs, const Session& session,
                   const Arguments& arguments, std::span<OutputSummary> summaries) {
  // Ctrl-C must not leave some files from this run and some from an earlier one.
  const InterruptDelay delay(Patience::kUntilDone);
  bool has_picture = false;
  for (size_t k = 0; k < outputs.size(); ++k) {
    LET(files, EncodeOutput(outputs[k], *session.outputs()[k], session, arguments));
    for (const auto& [ending, bytes] : files) {
      const std::string path =
          ToText(ToPath(arguments.output_folder) / absl::StrCat("output_", k, ending));
      RETURN_IF_FAILED(WriteFile(path, bytes));
      summaries[k].files.push_back(path);
      has_picture |= ending.ends_with(".png");
    }
  }
  if (arguments.output_format == "png" && !has_picture) {
    Say("no output has the shape of a picture, so they were written as arrays");
  }
  return OkStatus();
}

}  // namespace

Status Run(const Arguments& arguments) {
  LET(request, ReadRankingRequest(arguments));
  LET(session, Session::Open(arguments.model, arguments));
  LET(inputs, GatherInputs(arguments, session));
  LET(values, session.Run(inputs.values));

  std::vector<NamedValue> outputs;
  RunResult result = {inputs.generated};
  for (size_t k = 0; k < values.size(); ++k) {
    outputs.push_back({session.outputs()[k]->name, values[k]});
    LET(summary, Summarise(outputs.back()));
    result.outputs.push_back(std::move(summary));
  }
  if (request.count > 0) {
    LET(rankings, RankOutputs(outputs, request));
    for (size_t k = 0; k < outputs.size(); ++k) result.outputs[k].top = std::move(rankings[k]);
  }
  if (!arguments.output_folder.empty()) {
    RETURN_IF_FAILED(SaveOutputs(outputs, session, arguments, result.outputs));
  }
  PrintRun(result, arguments.json);
  return OkStatus();
}

}  // namespace onnx_run
