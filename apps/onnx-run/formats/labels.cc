#include "apps/onnx-run/formats/labels.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "apps/onnx-run/formats/json.h"
#include "apps/onnx-run/formats/text.h"

namespace onnx_run {

StatusOr<std::vector<std::string>> DecodeLabels(std::string_view bytes,
                                                std::string_view file_name) {
  // A bracket alone does not tell: a vocabulary may start with [PAD].
  const bool has_bracket = FirstOfJson(bytes) == '[' || FirstOfJson(bytes) == '{';
  if (absl::EndsWithIgnoreCase(file_name, ".json") || (has_bracket && CheckJson(bytes).ok())) {
    return DecodeJsonLabels(bytes);
  }
  LET(text, TextOf(bytes));
  std::vector<std::string> labels =
      absl::StrSplit(absl::StrReplaceAll(text, {{"\r\n", "\n"}}), absl::ByAnyChar("\r\n"));
  for (std::string& label : labels) absl::StripAsciiWhitespace(&label);
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  return labels;
}

}  // namespace onnx_run
