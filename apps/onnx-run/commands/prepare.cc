// The commands that compile a model for some shapes, and need not run it.

#include <filesystem>

#include "apps/onnx-run/commands/commands.h"
#include "apps/onnx-run/files.h"
#include "apps/onnx-run/inputs/given.h"
#include "apps/onnx-run/inputs/inputs.h"
#include "apps/onnx-run/results/page.h"
#include "apps/onnx-run/results/results.h"
#include "apps/onnx-run/system.h"

namespace onnx_run {
namespace {

// Returns the library's report.
StatusOr<std::string> PrepareAsGiven(const Session& session, const Arguments& arguments) {
  LET(given, ReadInputs(arguments, session));
  LET(shapes, ChooseShapes(session.inputs(), given));
  return session.Prepare(shapes);
}

}  // namespace

Status Compile(const Arguments& arguments) {
  std::error_code error;
  if (std::filesystem::equivalent(ToPath(arguments.model), ToPath(arguments.plan_file), error)) {
    return Failure("the plan would replace ", arguments.model, "; give it another name");
  }
  LET(session, Session::Open(arguments.model, arguments));
  // Only a run reaches the graphs of control flow, and the nodes that wait for data.
  if (arguments.inputs.empty() && arguments.data_set.empty()) {
    RETURN_IF_FAILED(PrepareAsGiven(session, arguments).status());
  } else {
    LET(inputs, GatherInputs(arguments, session));
    RETURN_IF_FAILED(session.Run(inputs.values).status());
  }
  RETURN_IF_FAILED(session.Save(arguments.plan_file));
  PrintPlan(arguments.plan_file, std::filesystem::file_size(ToPath(arguments.plan_file), error),
            arguments.json);
  return OkStatus();
}

Status Inspect(const Arguments& arguments) {
  LET(session, Session::Open(arguments.model, arguments));
  LET(report, PrepareAsGiven(session, arguments));
  if (!arguments.html_file.empty()) {
    LET(page, ReportPage(arguments.model, report, arguments.profile_file));
    RETURN_IF_FAILED(WriteFile(arguments.html_file, page));
  }
  PrintReport(report, arguments.json);
  return OkStatus();
}

}  // namespace onnx_run
