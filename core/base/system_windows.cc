#include <windows.h>
#include <xmmintrin.h>

#include <algorithm>
#include <vector>

#include "core/base/shared_library.h"
#include "core/base/system.h"

namespace ferrite {
namespace {

// From the Universal C Runtime, which is a part of Windows 10.
template <typename Real>
Real SystemFma(const char* name, Real a, Real b, Real c) {
  static const auto kFunction =
      SharedLibrary::OpenSystem("ucrtbase.dll").value().Find<Real (*)(Real, Real, Real)>(name);
  return kFunction(a, b, c);
}

}  // namespace

size_t UsableMemoryBytes() {
  MEMORYSTATUSEX memory = {.dwLength = sizeof(memory)};
  size_t bytes = GlobalMemoryStatusEx(&memory) ? memory.ullTotalPhys : SIZE_MAX;
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION job = {};
  if (QueryInformationJobObject(nullptr, JobObjectExtendedLimitInformation, &job, sizeof(job),
                                nullptr)) {
    const DWORD limits = job.BasicLimitInformation.LimitFlags;
    if (limits & JOB_OBJECT_LIMIT_PROCESS_MEMORY) bytes = std::min(bytes, job.ProcessMemoryLimit);
    if (limits & JOB_OBJECT_LIMIT_JOB_MEMORY) bytes = std::min(bytes, job.JobMemoryLimit);
  }
  return bytes;
}

size_t DataCacheBytes(int level) {
  using Record = SYSTEM_LOGICAL_PROCESSOR_INFORMATION;
  static const std::vector<Record> kRecords = [] {
    DWORD bytes = 0;
    GetLogicalProcessorInformation(nullptr, &bytes);
    std::vector<Record> records(bytes / sizeof(Record));
    if (!GetLogicalProcessorInformation(records.data(), &bytes)) records.clear();
    return records;
  }();
  for (const Record& record : kRecords) {
    if (record.Relationship == RelationCache && record.Cache.Level == level &&
        record.Cache.Type != CacheInstruction) {
      return record.Cache.Size;
    }
  }
  return 0;
}

float FusedMultiplyAdd(float a, float b, float c) { return SystemFma("fmaf", a, b, c); }
double FusedMultiplyAdd(double a, double b, double c) { return SystemFma("fma", a, b, c); }

DefaultArithmetic::DefaultArithmetic() : callers_vector_state_(_mm_getcsr()) {
  std::fegetenv(&callers_);
  std::fesetenv(FE_DFL_ENV);
  _mm_setcsr(_MM_MASK_MASK);  // MinGW's default environment covers only the x87 unit.
}

DefaultArithmetic::~DefaultArithmetic() {
  std::fesetenv(&callers_);
  _mm_setcsr(callers_vector_state_);
}

// The heap gives large blocks back by itself.
void DiscardPages(void* /*data*/, size_t /*size*/) {}

}  // namespace ferrite
