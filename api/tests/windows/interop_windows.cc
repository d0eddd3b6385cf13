// Runs a model that doubles its input on an application's Direct3D 12 device.

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>

#include "api/ferrite.h"
#include "api/tests/interop/d3d12_application.h"

namespace {

void Check(ferrite_error* error) {
  if (error == nullptr) return;
  std::fprintf(stderr, "%s\n", ferrite_error_message(error));
  std::exit(1);
}

}  // namespace

int main(int, char** argv) {
  using enum Application::Timeline;
  D3d12Application application(D3D12_COMMAND_LIST_TYPE_DIRECT);
  const ferrite_entry entries[] = {{"provider", "d3d12"}, {"dim.n", "2"}};
  const ferrite_session_options options = {.struct_size = sizeof(options),
                                           .entries = entries,
                                           .entry_count = 2,
                                           .application_device = application.Device()};
  ferrite_session* session = nullptr;
  Check(ferrite_session_open(argv[1], &options, &session));
  const auto import = [&](size_t offset) {
    const int64_t size = 2;
    ferrite_value* tensor = nullptr;
    Check(ferrite_session_import_buffer(session, application.Buffer(offset), FERRITE_FLOAT32, 1,
                                        &size, &tensor));
    return tensor;
  };
  ferrite_value* x = import(0);
  ferrite_value* y = import(256);
  const auto run = [&](double deadline, uint64_t done) {
    const ferrite_run_options how = {
        .struct_size = sizeof(how),
        .deadline_seconds = deadline,
        .application_sync = application.Sync({kReady, 1}, {kDone, done})};
    return ferrite_session_run(session, &how, nullptr, &x, 1, nullptr, &y, 1);
  };

  const bool gave_up = ferrite_error_code(run(0.02, 1)) == FERRITE_ERROR_DEADLINE;
  std::future<ferrite_error*> running = std::async(std::launch::async, run, 0, 2);
  const bool waited = running.wait_for(std::chrono::seconds(1)) == std::future_status::timeout;
  application.Write(0, {3, 4}, {kReady, 1});
  Check(running.get());
  const std::vector<float> results = application.Read(256, 2);
  std::printf("gave up %d, waited %d, signalled %d, results %g %g\n", gave_up, waited,
              static_cast<int>(application.ValueOf(kDone)), results[0], results[1]);
  ferrite_value_release(x);
  ferrite_value_release(y);
  ferrite_session_release(session);
}
