// Measures how long a load and a run take to return once they are cancelled:
//
//   cancel_delay FOLDER...
//
// Each folder is in the ONNX test-data layout. It fails if a delay passes 100 ms.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <thread>

#include "api/ferrite.hpp"

namespace {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;
using Work = std::function<void(const ferrite::Cancel&)>;

constexpr int kMoments = 12;
constexpr double kLimitMs = 100;

// The longest delay, of cancelling at moments spread over the whole of the work.
double WorstDelay(const std::function<void()>& prepare, const Work& work) {
  prepare();
  const Clock::time_point start = Clock::now();
  work(ferrite::Cancel());
  const Clock::duration whole = Clock::now() - start;
  double worst = 0;
  for (int moment = 0; moment < kMoments; ++moment) {
    prepare();
    const ferrite::Cancel cancel;
    Clock::time_point triggered;
    std::thread trigger([&] {
      std::this_thread::sleep_for(whole * (2 * moment + 1) / (2 * kMoments));
      triggered = Clock::now();
      cancel.Trigger();
    });
    try {
      work(cancel);
    } catch (const ferrite::Error& error) {
      if (error.code() != FERRITE_ERROR_CANCELLED) throw;
    }
    const Clock::time_point returned = Clock::now();
    trigger.join();
    worst = std::max(worst, Milliseconds(returned - triggered).count());
  }
  return worst;
}

ferrite::NamedValues InputsOf(const ferrite::Session& session,
                              const std::filesystem::path& folder) {
  ferrite::NamedValues inputs;
  for (const ferrite_port& port : session.inputs()) {
    std::ifstream file(
        folder / "test_data_set_0" / ("input_" + std::to_string(inputs.size()) + ".pb"),
        std::ios::binary);
    inputs.emplace_back(
        port.name,
        ferrite::Value::Decode(std::string(std::istreambuf_iterator<char>(file), {}), port.kind));
  }
  return inputs;
}

}  // namespace

int main(int argc, char** argv) {
  std::printf("%-24s %9s %9s %9s\n", "worst delay in ms", "load", "first run", "run");
  double worst = 0;
  for (int k = 1; k < argc; ++k) {
    const std::filesystem::path folder = (std::filesystem::path(argv[k]) / "").parent_path();
    const std::string model = (folder / "model.onnx").string();
    std::optional<ferrite::Session> session(model);
    const ferrite::NamedValues inputs = InputsOf(*session, folder);
    const Work run = [&](const ferrite::Cancel& cancel) {
      session->Run(inputs, {.cancel = &cancel});
    };
    const double loading =
        WorstDelay([&] { session.reset(); },
                   [&](const ferrite::Cancel& cancel) {
                     session.emplace(model, ferrite::SessionOptions{.cancel = &cancel});
                   });
    const double first = WorstDelay([&] { session.emplace(model); }, run);
    session->Run(inputs);
    const double later = WorstDelay([] {}, run);
    std::printf("%-24s %9.1f %9.1f %9.1f\n", folder.filename().string().c_str(), loading, first,
                later);
    worst = std::max({worst, loading, first, later});
  }
  return worst <= kLimitMs ? 0 : 1;
}
