#include <algorithm>
#include <chrono>
#include <climits>
#include <cmath>

#include "apps/onnx-run/commands/commands.h"
#include "apps/onnx-run/files.h"
#include "apps/onnx-run/inputs/inputs.h"
#include "apps/onnx-run/results/results.h"
#include "apps/onnx-run/system.h"

namespace onnx_run {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kDefaultSeconds = 2;
constexpr size_t kMaxProfiledRuns = 15;

double MillisecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

double Quantile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  const double position = fraction * static_cast<double>(samples.size() - 1);
  const double below = std::floor(position);
  return std::lerp(samples[static_cast<size_t>(below)],
                   samples[static_cast<size_t>(std::ceil(position))], position - below);
}

StatusOr<double> TimeOneRun(const Session& session, const Inputs& inputs) {
  const Clock::time_point start = Clock::now();
  RETURN_IF_FAILED(session.Run(inputs.values).status());
  return MillisecondsSince(start);
}

// Runs at least once, and until either limit is reached.
StatusOr<std::vector<double>> TimeRuns(const Session& session, const Inputs& inputs,
                                       const Arguments& arguments) {
  const int runs = arguments.runs.value_or(INT_MAX);
  const double seconds = arguments.seconds.value_or(arguments.runs ? INFINITY : kDefaultSeconds);
  const Clock::time_point start = Clock::now();
  std::vector<double> times;
  do {
    LET(time, TimeOneRun(session, inputs));
    times.push_back(time);
  } while (std::ssize(times) < runs && MillisecondsSince(start) < 1000 * seconds);
  return times;
}

// Each step's median. Recording takes time, so these runs are apart from the timed ones.
StatusOr<std::vector<StepTime>> Profile(const Session& session, const Inputs& inputs, size_t runs) {
  std::vector<std::vector<StepTime>> profiles(runs);
  for (std::vector<StepTime>& profile : profiles) {
    RETURN_IF_FAILED(session.Run(inputs.values, &profile).status());
  }
  std::vector<StepTime> medians = profiles.back();
  // A model with random operators may take another path in each run.
  std::erase_if(profiles, [&](const std::vector<StepTime>& profile) {
    return !std::ranges::equal(profile, medians, {}, &StepTime::name, &StepTime::name);
  });
  for (size_t k = 0; k < medians.size(); ++k) {
    std::vector<double> times;
    for (const std::vector<StepTime>& profile : profiles) times.push_back(profile[k].milliseconds);
    medians[k].milliseconds = Quantile(times, 0.5);
  }
  return medians;
}

}  // namespace

Status Bench(const Arguments& arguments) {
  const Clock::time_point start = Clock::now();
  LET(session, Session::Open(arguments.model, arguments));
  const double load_ms = MillisecondsSince(start);
  LET(inputs, GatherInputs(arguments, session));
  LET(first_run_ms, TimeOneRun(session, inputs));
  LET(early_compile_count, session.CompileCount());
  LET(times, TimeRuns(session, inputs, arguments));
  LET(compile_count, session.CompileCount());
  LET(peak_rss_mb, PeakResidentMegabytes());

  BenchResult result = {.generated_inputs = inputs.generated,
                        .load_ms = load_ms,
                        .first_run_ms = first_run_ms,
                        .median_ms = Quantile(times, 0.5),
                        .p90_ms = Quantile(times, 0.9),
                        .min_ms = std::ranges::min(times),
                        .runs = times.size(),
                        .peak_rss_mb = peak_rss_mb,
                        .compile_count = compile_count,
                        .compile_count_after_first_run = compile_count - early_compile_count};
  if (!arguments.json || !arguments.profile_file.empty()) {
    LET(profile, Profile(session, inputs, std::min(times.size(), kMaxProfiledRuns)));
    result.profile = profile;
  }
  PrintBench(result, arguments.json);
  if (arguments.profile_file.empty()) return OkStatus();
  return WriteFile(arguments.profile_file, ProfileToJson(result.profile));
}

}  // namespace onnx_run
