#include <cstdlib>

#include "apps/onnx-run/files.h"
#include "apps/onnx-run/system.h"

namespace onnx_run {

std::FILE* OpenFile(const std::string& path, const char* mode) {
  return std::fopen(path.c_str(), mode);
}

// getrusage would give the parent's peak when that is higher.
StatusOr<double> PeakResidentMegabytes() {
  constexpr std::string_view kKey = "VmHWM:";
  LET(status, ReadFile("/proc/self/status"));
  const size_t at = status.find(kKey);
  if (at == std::string::npos) return Failure("the system does not report ", kKey);
  return std::strtod(&status[at + kKey.size()], nullptr) / 1024;
}

}  // namespace onnx_run

int main(int argc, char** argv) { return onnx_run::Main(argc, argv); }
