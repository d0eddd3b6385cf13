#include <algorithm>
#include <cmath>

#include "apps/onnx-run/commands.h"
#include "apps/onnx-run/files.h"
#include "apps/onnx-run/inputs.h"
#include "apps/onnx-run/npy.h"
#include "apps/onnx-run/results.h"
#include "apps/onnx-run/system.h"

namespace onnx_run {
namespace {

constexpr size_t kElementsShown = 10;

template <typename T>
StatusOr<std::vector<std::string>> FirstElements(const Tensor& tensor, int32_t dtype_of_t) {
  const auto count = static_cast<int64_t>(std::min(tensor.element_count(), kElementsShown));
  LET(first, Tensor::Create(tensor.dtype(), {count}, tensor.bytes().data()));
  LET(wide, first.As(dtype_of_t));
  std::vector<std::string> texts;
  for (const T element : wide.template elements<T>()) texts.push_back(absl::StrCat(element));
  return texts;
}

StatusOr<OutputSummary> Summarise(const NamedTensor& output) {
  const Tensor& tensor = output.tensor;
  OutputSummary summary = {output.name, tensor.dtype(), tensor.shape(), tensor.element_count()};
  LET(first, IsFloat(tensor.dtype())            ? FirstElements<double>(tensor, FERRITE_FLOAT64)
             : tensor.dtype() == FERRITE_UINT64 ? FirstElements<uint64_t>(tensor, FERRITE_UINT64)
                                                : FirstElements<int64_t>(tensor, FERRITE_INT64));
  summary.first = first;

  LET(wide, tensor.As(FERRITE_FLOAT64));
  double min = INFINITY;
  double max = -INFINITY;
  double sum = 0;
  for (const double element : wide.elements<double>()) {
    if (std::isnan(element)) {
      ++summary.nan_count;
      continue;
    }
    min = std::min(min, element);
    max = std::max(max, element);
    sum += element;
  }
  if (const size_t count = summary.element_count - summary.nan_count; count != 0) {
    summary.range = {min, max, sum / static_cast<double>(count)};
  }
  return summary;
}

// Returns the file's path.
StatusOr<std::string> Save(const NamedTensor& output, size_t index, const Arguments& arguments) {
  const std::string name = absl::StrCat("output_", index, ".", arguments.output_format);
  const std::string path = ToText(ToPath(arguments.output_folder) / name);
  LET(bytes, arguments.output_format == "pb" ? EncodePb(output) : EncodeNpy(output.tensor));
  RETURN_IF_FAILED(WriteFile(path, bytes));
  return path;
}

}  // namespace

Status Run(const Arguments& arguments) {
  LET(session, Session::Open(arguments.model, arguments));
  LET(inputs, GatherInputs(arguments, session.inputs()));
  LET(outputs, session.Run(inputs.tensors));

  RunResult result = {inputs.generated};
  for (size_t k = 0; k < outputs.size(); ++k) {
    const NamedTensor output = {session.outputs()[k]->name, outputs[k]};
    LET(summary, Summarise(output));
    if (!arguments.output_folder.empty()) {
      LET(path, Save(output, k, arguments));
      summary.file = path;
    }
    result.outputs.push_back(std::move(summary));
  }
  PrintRun(result, arguments.json);
  return OkStatus();
}

}  // namespace onnx_run
