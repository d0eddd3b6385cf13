/* Draws a seven, and asks the demo model what it is: run_model examples/demo/digits.onnx */
#include <ferrite.h>
#include <stdio.h>
#include <stdlib.h>

static void check(ferrite_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", ferrite_error_message(error));
  ferrite_error_release(error);
  exit(1);
}

int main(int argc, char** argv) {
  float ink[16][16] = {{0}};
  for (int i = 0; i < 8; ++i) ink[2][4 + i] = ink[3][4 + i] = 1;
  for (int row = 4; row < 14; ++row) ink[row][12 - row / 2] = ink[row][13 - row / 2] = 1;
  const int64_t shape[] = {1, 1, 16, 16};
  ferrite_tensor_info info = {sizeof info, FERRITE_FLOAT32, 4, shape, NULL, ink};

  ferrite_session* session = NULL;
  ferrite_value *input = NULL, *output = NULL;
  check(ferrite_session_open(argc > 1 ? argv[1] : "digits.onnx", NULL, &session));
  check(ferrite_tensor_borrow(&info, &input));
  check(ferrite_session_run(session, NULL, NULL, &input, 1, NULL, &output, 1));
  check(ferrite_tensor_describe(output, &info));

  const float* p = info.data;
  int best = 0;
  for (int digit = 1; digit < info.shape[1]; ++digit) best = p[digit] > p[best] ? digit : best;
  printf("It is a %d.\n", best);

  ferrite_value_release(output);
  ferrite_value_release(input);
  ferrite_session_release(session);
  return 0;
}
