/* An application with unusual floating-point modes, which loads Ferrite, adds two numbers with the
 * model it is given, and unloads it. It prints what it sees, for tests/test_windows.py. */
#include <ferrite.h>
#include <stdio.h>
#include <string.h>
#include <windows.h>
#include <xmmintrin.h>

typedef ferrite_error* Open(const char*, const void*, ferrite_session**);
typedef ferrite_error* Borrow(const ferrite_tensor_info*, ferrite_value**);
typedef ferrite_error* Describe(const ferrite_value*, ferrite_tensor_info*);
typedef ferrite_error* Run(ferrite_session*, const void*, const void*, ferrite_value**, size_t,
                           const void*, ferrite_value**, size_t);
typedef void Release(ferrite_session*);

#define FIND(type, name) ((type*)GetProcAddress(library, "ferrite_" name))

int main(int argc, char** argv) {
  const HMODULE library = argc == 3 ? LoadLibraryA(argv[1]) : NULL;
  if (library == NULL) return 2;
  const unsigned flush_and_round_up = _MM_MASK_MASK | _MM_FLUSH_ZERO_ON | _MM_ROUND_UP;
  _mm_setcsr(flush_and_round_up);

  uint32_t smallest_denormal = 1;
  const int64_t shape[] = {1};
  ferrite_tensor_info info = {sizeof info, FERRITE_FLOAT32, 1, shape, NULL, &smallest_denormal};
  ferrite_session* session = NULL;
  ferrite_value *input = NULL, *output = NULL;
  if (FIND(Open, "session_open")(argv[2], NULL, &session) ||
      FIND(Borrow, "tensor_borrow")(&info, &input) ||
      FIND(Run, "session_run")(session, NULL, NULL, &input, 1, NULL, &output, 1) ||
      FIND(Describe, "tensor_describe")(output, &info)) {
    return 1;
  }
  const int modes_kept = _mm_getcsr() == flush_and_round_up;
  uint32_t sum = 0;
  memcpy(&sum, info.data, sizeof sum);
  FIND(Release, "session_release")(session);
  FreeLibrary(library);

  printf("sum %u, modes kept %d, still loaded %d\n", sum, modes_kept,
         GetModuleHandleA("ferrite.dll") != NULL);
  return 0;
}
