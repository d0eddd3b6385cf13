#include "apps/onnx-run/conform/conform.h"

#include "apps/onnx-run/conform/checks.h"

namespace ferrite::conform {

bool Run(const Request& request) {
  Report report(request.json, request.verbose);
  Subject subject = {};
  std::shared_ptr<plugin::Device> device;
  const auto load = [&]() -> Status {
    FERRITE_ASSIGN(subject, Subject::Load(request));
    return OkStatus();
  };
  const auto open = [&]() -> Status {
    FERRITE_TRY(OpenSession(subject));
    FERRITE_ASSIGN(device, subject.Open());
    return OkStatus();
  };
  if (report.Check("rules", "the table has this major version and every required function", load) &&
      report.Check("rules", "a device opens", open)) {
    CheckRules(subject, *device, report);
    if (device->info().kernel_language != 0) CheckKernels(*device, report);
    CheckOperators(subject, report);
  }
  return report.Finish();
}

}  // namespace ferrite::conform
