#include <windows.h>
// After windows.h, which it needs.
#include <psapi.h>

#include <vector>

#include "apps/onnx-run/system.h"

namespace onnx_run {

std::FILE* OpenFile(const std::string& path, const char* mode) {
  return _wfopen(ToPath(path).c_str(), ToPath(mode).c_str());
}

StatusOr<double> PeakResidentMegabytes() {
  PROCESS_MEMORY_COUNTERS counters = {};
  if (!K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof(counters))) {
    return Failure("the system does not report the peak working set");
  }
  return static_cast<double>(counters.PeakWorkingSetSize) / (1 << 20);
}

}  // namespace onnx_run

#ifdef __MINGW32__
// Has the runtime expand * and ? in arguments, which Windows' shells leave to the program.
extern "C" int _dowildcard;
int _dowildcard = -1;
#endif

int wmain(int argc, wchar_t** argv) {
  std::vector<std::string> words;
  for (int k = 0; k < argc; ++k) words.push_back(onnx_run::ToText(argv[k]));
  std::vector<const char*> pointers;
  for (const std::string& word : words) pointers.push_back(word.c_str());

  // The code page belongs to the console, which outlives the program.
  const UINT code_page = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  const int status = onnx_run::Main(argc, pointers.data());
  std::fflush(nullptr);
  SetConsoleOutputCP(code_page);
  return status;
}
