// Runs a model from one row of floats to another through a runtime's C API. Each run returns a new
// tensor, which is then released.
//
// Usage: c_api_run MODEL INPUT_NAME INPUT_FILE OUTPUT_NAME OUTPUT_FILE THREADS [LIBONNXRUNTIME].
// The files hold raw floats. Without the last argument, the runtime is Ferrite.

#include <dlfcn.h>

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "api/ferrite.h"
#include "bench/turns.h"
#include "core/base/mapped_file.h"

namespace {

constexpr int kRunsPerCall = 100;
constexpr double kRelativeError = 1e-4;

struct Job {
  const char* model;
  const char* input_name;
  std::vector<float> input;
  const char* output_name;
  std::vector<float> expected;
  const char* threads;
};

std::vector<float> ReadFloats(const char* path) {
  const auto file = ferrite::MappedFile::Open(path).value();
  std::vector<float> floats(file.bytes().size() / sizeof(float));
  std::memcpy(floats.data(), file.bytes().data(), file.bytes().size());
  return floats;
}

// `run(use)` runs once, and shows the result's elements to `use`.
template <typename Run>
int Race(const Job& job, const Run& run) {
  run([&](const float* got) {
    double error = 0;
    double size = 0;
    for (const double expected : job.expected) {
      error += std::pow(*got++ - expected, 2);
      size += expected * expected;
    }
    if (!(std::sqrt(error / size) <= kRelativeError))
      throw std::runtime_error("the output is wrong");
  });
  return ferrite::bench::TakeTurns([&] {
    for (int k = 0; k < kRunsPerCall; ++k) run([](const float*) {});
    return kRunsPerCall;
  });
}

int RaceFerrite(Job& job) {
  const auto check = [](ferrite_error* error) {
    if (error != nullptr) throw std::runtime_error(ferrite_error_message(error));
  };
  const ferrite_entry threads = {"threads", job.threads};
  const ferrite_session_options options = {sizeof(options), nullptr, &threads, 1};
  ferrite_session* session = nullptr;
  check(ferrite_session_open(job.model, &options, &session));
  const int64_t shape[] = {1, std::ssize(job.input)};
  const ferrite_tensor_info given = {sizeof(given), FERRITE_FLOAT32, 2,
                                     shape,         nullptr,         job.input.data()};
  ferrite_value* input = nullptr;
  check(ferrite_tensor_borrow(&given, &input));
  return Race(job, [&](const auto& use) {
    ferrite_value* output = nullptr;
    ferrite_tensor_info info = {sizeof(info)};
    check(ferrite_session_run(session, nullptr, &job.input_name, &input, 1, &job.output_name,
                              &output, 1));
    check(ferrite_tensor_describe(output, &info));
    use(static_cast<const float*>(info.data));
    ferrite_value_release(output);
  });
}

// The wheel has no header. These are places in the table `OrtApi`, which only ever grows.
class OnnxRuntime {
 public:
  enum Function : uint8_t {
    kGetErrorMessage = 2,
    kCreateEnv = 3,
    kCreateSession = 7,
    kRun = 9,
    kCreateSessionOptions = 10,
    kSetIntraOpNumThreads = 24,
    kCreateTensorWithData = 49,
    kGetTensorMutableData = 51,
    kCreateCpuMemoryInfo = 69,
    kReleaseValue = 96,
  };

  explicit OnnxRuntime(const char* path) {
    void* library = dlopen(path, RTLD_NOW);
    if (library == nullptr) throw std::runtime_error(dlerror());
    using GetApi = void* const* (*)(uint32_t version);
    table_ = reinterpret_cast<const GetApi* (*)()>(dlsym(library, "OrtGetApiBase"))()[0](1);
  }

  template <typename Result, typename... Arguments>
  Result Call(Function function, Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(table_[function])(arguments...);
  }
  template <typename... Arguments>
  void Check(Function function, Arguments... arguments) const {
    if (void* status = Call<void*>(function, arguments...)) {
      throw std::runtime_error(Call<const char*>(kGetErrorMessage, status));
    }
  }

 private:
  void* const* table_;
};

int RaceOnnxRuntime(Job& job, const char* library) {
  using enum OnnxRuntime::Function;
  constexpr int kLogErrors = 3;
  const OnnxRuntime api(library);
  void *environment = nullptr, *options = nullptr, *session = nullptr, *memory = nullptr,
       *input = nullptr;
  api.Check(kCreateEnv, kLogErrors, "race", &environment);
  api.Check(kCreateSessionOptions, &options);
  api.Check(kSetIntraOpNumThreads, options, std::stoi(job.threads));
  api.Check(kCreateSession, environment, job.model, options, &session);
  api.Check(kCreateCpuMemoryInfo, 0, 0, &memory);
  const int64_t shape[] = {1, std::ssize(job.input)};
  api.Check(kCreateTensorWithData, memory, job.input.data(), std::span(job.input).size_bytes(),
            shape, size_t{2}, int{FERRITE_FLOAT32}, &input);
  return Race(job, [&](const auto& use) {
    void* output = nullptr;
    const float* data = nullptr;
    api.Check(kRun, session, nullptr, &job.input_name, &input, size_t{1}, &job.output_name,
              size_t{1}, &output);
    api.Check(kGetTensorMutableData, output, &data);
    use(data);
    api.Call<void>(kReleaseValue, output);
  });
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 7 && argc != 8) throw std::runtime_error("expected 6 or 7 arguments");
  Job job = {argv[1], argv[2], ReadFloats(argv[3]), argv[4], ReadFloats(argv[5]), argv[6]};
  return argc == 8 ? RaceOnnxRuntime(job, argv[7]) : RaceFerrite(job);
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
