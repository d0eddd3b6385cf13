#include <algorithm>
#include <filesystem>

#include "apps/onnx-run/commands/commands.h"
#include "apps/onnx-run/files.h"
#include "apps/onnx-run/results/difference.h"
#include "apps/onnx-run/results/results.h"
#include "apps/onnx-run/system.h"

namespace onnx_run {
namespace {

namespace fs = std::filesystem;

std::string FolderName(const std::string& folder) {
  std::error_code error;
  return ToText(
      (fs::absolute(ToPath(folder), error) / "").lexically_normal().parent_path().filename());
}

Status CheckDataSet(const Session& session, const std::string& folder, const Tolerance& tolerance) {
  const Ports& ports = session.outputs();
  LET(inputs, ReadDataSet(folder, "input_", session.inputs()));
  LET(expected, ReadDataSet(folder, "output_", ports));
  if (expected.size() != ports.size()) {
    return Failure("the model has ", ports.size(), " outputs, and there are ", expected.size(),
                   " output_K.pb files");
  }
  LET(outputs, session.Run(inputs));
  for (size_t k = 0; k < ports.size(); ++k) {
    const std::string where = absl::StrCat("output '", ports[k]->name, "'");
    const auto match = std::ranges::find(expected, ports[k]->name, &NamedValue::name);
    if (match == expected.end()) return Failure(where, ": no output_K.pb file has this name");
    RETURN_IF_FAILED(Within(where, Compare(outputs[k], match->value, tolerance)));
  }
  return OkStatus();
}

Status CheckFolder(const std::string& folder, const Arguments& arguments) {
  LET(session, Session::Open(ToText(ToPath(folder) / "model.onnx"), arguments));
  LET(tolerance, ReadTolerance(folder));
  LET(data_sets, ListNumbered(folder, "test_data_set_", ""));
  if (data_sets.empty()) return Failure("there is no test_data_set_K folder");
  for (const NumberedPath& data_set : data_sets) {
    RETURN_IF_FAILED(
        Within(FolderName(data_set.path), CheckDataSet(session, data_set.path, tolerance)));
  }
  return OkStatus();
}

}  // namespace

bool Test(const Arguments& arguments) {
  std::vector<CaseResult> cases;
  for (const std::string& folder : arguments.test_folders) {
    cases.push_back({FolderName(folder), CheckFolder(folder, arguments)});
    PrintCase(cases.back(), arguments.json);
  }
  PrintTestTotals(cases, arguments.json);
  return std::ranges::all_of(cases, [](const CaseResult& result) { return result.status.ok(); });
}

}  // namespace onnx_run
