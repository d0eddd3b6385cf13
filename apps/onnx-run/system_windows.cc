#include <windows.h>
// After windows.h, which it needs.
#include <fcntl.h>
#include <io.h>
#include <psapi.h>

#include <cstdlib>
#include <vector>

#include "apps/onnx-run/interrupt.h"
#include "apps/onnx-run/system.h"

namespace onnx_run {
namespace {

// The code page belongs to the console, which outlives the program.
const UINT kConsoleCodePage = GetConsoleOutputCP();

// Windows calls this on a thread of its own.
BOOL WINAPI OnConsoleEvent(DWORD event) {
  if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) return FALSE;
  Interrupt(130);
  Sleep(1000);
  LosePatience();
  return TRUE;
}

}  // namespace

std::FILE* OpenFile(const std::string& path, const char* mode) {
  return _wfopen(ToPath(path).c_str(), ToPath(mode).c_str());
}

// _isatty would say so of NUL too.
bool StandardErrorIsTerminal() {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &mode) != 0;
}

void WatchForInterrupts() { SetConsoleCtrlHandler(OnConsoleEvent, TRUE); }

// ExitProcess would run the libraries' destructors, while other threads hold their locks.
void ExitAtOnce(int status, std::string_view message) {
  DWORD written = 0;
  ::WriteFile(GetStdHandle(STD_ERROR_HANDLE), message.data(), static_cast<DWORD>(message.size()),
              &written, nullptr);
  SetConsoleOutputCP(kConsoleCodePage);
  TerminateProcess(GetCurrentProcess(), static_cast<UINT>(status));
  std::_Exit(status);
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

  _setmode(_fileno(stdin), _O_BINARY);
  SetConsoleOutputCP(CP_UTF8);
  const int status = onnx_run::Main(argc, pointers.data());
  std::fflush(nullptr);
  SetConsoleOutputCP(onnx_run::kConsoleCodePage);
  return status;
}
