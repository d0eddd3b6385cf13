#include <chrono>

#include "absl/container/inlined_vector.h"
#include "api/session_handle.h"
#include "api/watcher.h"
#include "core/exec/imported.h"
#include "core/session/json.h"

namespace ferrite::api {
namespace {

constexpr size_t kFirstRunOptionsSize = FERRITE_SIZE_THROUGH(ferrite_run_options, profile_user);

// One for each output, of which most models have few.
template <typename T>
using PerOutput = absl::InlinedVector<T, 4>;

Status SetDeadline(double seconds, Watcher& watcher) {
  // The clock cannot count much further, and nothing waits so long.
  constexpr double kMaxSeconds = 1e9;
  if (!(seconds >= 0)) return Invalid("deadline_seconds is ", seconds, "; expected 0 or more");
  if (seconds == 0) return OkStatus();
  using Clock = std::chrono::steady_clock;
  const std::chrono::duration<double> wait(std::min(seconds, kMaxSeconds));
  watcher.deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(wait);
  return OkStatus();
}

// The position in the graph of each of the caller's `count` values.
StatusOr<PerOutput<size_t>> Positions(const Ports& ports, const char* const* names, size_t count) {
  PerOutput<size_t> positions(count);
  for (size_t k = 0; k < count; ++k) {
    positions[k] = k;
    if (names == nullptr) continue;
    FERRITE_REQUIRE(names[k]);
    FERRITE_ASSIGN(positions[k], ports.Find(names[k]));
  }
  return positions;
}

// The inputs in the graph's order, and then the initializers if any is given.
StatusOr<Values> OrderInputs(const Session& session, const char* const* names,
                             std::span<ferrite_value* const> values, Arrangements& arrangements) {
  const size_t count = session.inputs().all().size();
  if (names == nullptr && values.size() > count) {
    return Invalid("the model has ", count, " inputs, and ", values.size(), " were given");
  }
  Values ordered;
  // The run goes on to use this list for its results.
  ordered.reserve(count + session.outputs().all().size());
  ordered.resize(count);
  for (size_t k = 0; k < values.size(); ++k) {
    size_t position = k;
    if (names != nullptr) {
      FERRITE_REQUIRE(names[k]);
      const bool replaces = session.initializers().Has(names[k]);
      FERRITE_ASSIGN(position,
                     (replaces ? session.initializers() : session.inputs()).Find(names[k]));
      if (replaces) position += count;
    }
    ordered.resize(std::max(ordered.size(), position + 1));
    if (ordered[position].defined()) return Invalid("input '", names[k], "' was given twice");
    if (values[k] == nullptr) continue;
    if (values[k]->layout && position < count) {
      arrangements.inputs[position] = values[k]->layout->arrangement();
      ordered[position] = values[k]->value;
    } else {
      FERRITE_ASSIGN(ordered[position], ValueIn(values[k], "input"));
    }
  }
  return ordered;
}

bool IsKept(const uint8_t* keep_on_device, size_t slot) {
  return keep_on_device != nullptr && keep_on_device[slot] != 0;
}

// Which of the graph's outputs the run need not download: those kept, and those nobody takes.
StatusOr<std::vector<bool>> LeftOnDevice(const Ports& ports, std::span<const size_t> positions,
                                         std::span<ferrite_value* const> outputs,
                                         const uint8_t* keep_on_device) {
  std::vector<bool> left(ports.all().size(), true);
  for (size_t position : positions) left[position] = false;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const bool kept = IsKept(keep_on_device, k);
    if (kept) left[positions[k]] = true;
    if (outputs[k] == nullptr) continue;
    const std::string& name = ports.all()[positions[k]].name;
    if (kept) return Invalid("output '", name, "' cannot both stay on its device and be bound");
    const Tensor* bound = outputs[k]->value.tensor();
    if (bound == nullptr || bound->dtype() == DType::kString) {
      return Invalid("output '", name, "' is bound to ", Describe(outputs[k]->value),
                     ", which never changes");
    }
    if (outputs[k]->read_only) return Invalid("output '", name, "' is bound to a read-only tensor");
    if (!IsOnHost(*bound) && !exec::IsImported(*bound))
      return Invalid("output '", name, "' is bound to a device tensor, which never changes");
  }
  return left;
}

Status ArrangeOutputs(const Ports& ports, std::span<const size_t> positions,
                      std::span<ferrite_value* const> outputs, RunOptions& run) {
  for (size_t k = 0; k < outputs.size(); ++k) {
    if (outputs[k] == nullptr) continue;
    run.bound.resize(ports.all().size());
    run.bound[positions[k]] = *outputs[k]->value.tensor();
    if (!outputs[k]->layout && IsOnHost(run.bound[positions[k]])) continue;
    const std::string& name = ports.all()[positions[k]].name;
    if (std::ranges::count(positions, positions[k]) > 1) {
      return Invalid("output '", name, "' is bound ",
                     outputs[k]->layout ? "with a layout" : "to an imported tensor",
                     ", and so can be named only once");
    }
    if (!outputs[k]->layout) continue;
    if (outputs[k]->layout->MayOverlap()) {
      return Invalid("output '", name, "' is bound to a layout whose elements overlap");
    }
    run.arrangements.outputs[positions[k]] = outputs[k]->layout->arrangement();
  }
  return OkStatus();
}

// The arguments of a run that name its inputs, or its outputs.
struct NamedValues {
  const char* const* names;
  ferrite_value* const* values;
  size_t count;
};

// Completes `run`, and sets `positions` to that of each of the caller's outputs among the results.
StatusOr<Values> Compute(Session& session, NamedValues inputs, NamedValues outputs,
                         const uint8_t* keep_on_device, RunOptions& run,
                         PerOutput<size_t>& positions) {
  const Ports& ports = session.outputs();
  FERRITE_ASSIGN(const auto values, Array(inputs.values, inputs.count, "inputs"));
  FERRITE_ASSIGN(Values ordered, OrderInputs(session, inputs.names, values, run.arrangements));
  FERRITE_ASSIGN(const auto slots, Array(outputs.values, outputs.count, "outputs"));
  if (outputs.names == nullptr && outputs.count != ports.all().size()) {
    return Invalid("the model has ", ports.all().size(), " outputs, and there is room for ",
                   outputs.count, "; give names to take only some");
  }
  FERRITE_ASSIGN(positions, Positions(ports, outputs.names, outputs.count));
  FERRITE_ASSIGN(run.keep_on_device, LeftOnDevice(ports, positions, slots, keep_on_device));
  FERRITE_TRY(ArrangeOutputs(ports, positions, slots, run));
  return session.Run(std::move(ordered), run);
}

// Changes nothing in `outputs` unless it succeeds.
Status Deliver(const Ports& ports, Values results, std::span<const size_t> positions,
               std::span<ferrite_value*> outputs, const uint8_t* keep_on_device) {
  // The same output may be asked for twice. It is then copied, unless it stays on a device.
  PerOutput<int> uses(results.size());
  for (const size_t position : positions) ++uses[position];
  PerOutput<Value> delivered(outputs.size());
  PerOutput<std::unique_ptr<ferrite_value>> fresh(outputs.size());
  for (size_t k = 0; k < outputs.size(); ++k) {
    Value& result = delivered[k];
    if (uses[positions[k]] == 1) {
      result = std::move(results[positions[k]]);
    } else {
      FERRITE_ASSIGN(result, exec::HostCopy(results[positions[k]], IsKept(keep_on_device, k)));
    }
    if (outputs[k] == nullptr) {
      fresh[k] = std::make_unique<ferrite_value>(std::move(result));
      continue;
    }
    const Tensor& bound = *outputs[k]->value.tensor();
    const Tensor* tensor = result.tensor();
    if (tensor == nullptr || bound.dtype() != tensor->dtype() || bound.shape() != tensor->shape()) {
      return Invalid("output '", ports.all()[positions[k]].name,
                     "': ", outputs[k]->layout ? "in the order of memory, " : "", "the result is ",
                     Describe(result), ", but the bound tensor is ", Describe(bound));
    }
  }
  for (size_t k = 0; k < outputs.size(); ++k) {
    if (fresh[k] != nullptr) {
      outputs[k] = fresh[k].release();
    } else if (delivered[k].tensor()->storage() != outputs[k]->value.tensor()->storage()) {
      CopyElements(*delivered[k].tensor(), *outputs[k]->value.tensor());
    }
  }
  return OkStatus();
}

}  // namespace
}  // namespace ferrite::api

using namespace ferrite;
using namespace ferrite::api;

ferrite_error* ferrite_cancel_create(ferrite_cancel** cancel) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(cancel);
    *cancel = new ferrite_cancel();
    return OkStatus();
  });
}

void ferrite_cancel_trigger(ferrite_cancel* cancel) {
  if (cancel != nullptr) cancel->triggered.store(true, std::memory_order_relaxed);
}

void ferrite_cancel_retain(ferrite_cancel* cancel) { Retain(cancel); }
void ferrite_cancel_release(ferrite_cancel* cancel) { Release(cancel); }

ferrite_error* ferrite_session_prepare(ferrite_session* session, const ferrite_run_options* options,
                                       const ferrite_shape* shapes, size_t shape_count,
                                       ferrite_blob** json) {
  return GuardArithmetic([&]() -> Status {
    FERRITE_REQUIRE(session);
    Session& opened = *session->session;
    FERRITE_ASSIGN(const auto given, ReadStruct(options, kFirstRunOptionsSize, "options"));
    Watcher watcher = WatcherOf(given);
    FERRITE_TRY(SetDeadline(given.deadline_seconds, watcher));
    const ProgressMeter::Listener listener = watcher.Listen("compilation");
    FERRITE_ASSIGN(const exec::Report report,
                   PrepareFor(opened, shapes, shape_count, ProgressMeter(&listener)));
    if (json != nullptr) *json = new ferrite_blob(ReportToJson(opened, report));
    return OkStatus();
  });
}

ferrite_error* ferrite_session_run(ferrite_session* session, const ferrite_run_options* options,
                                   const char* const* input_names, ferrite_value* const* inputs,
                                   size_t input_count, const char* const* output_names,
                                   ferrite_value** outputs, size_t output_count) {
  return GuardArithmetic([&]() -> Status {
    FERRITE_REQUIRE(session);
    Session& opened = *session->session;
    FERRITE_ASSIGN(const auto given, ReadStruct(options, kFirstRunOptionsSize, "options"));
    const auto held_session = Hold(session);
    const auto held_cancel = Hold(given.cancel);
    std::vector<exec::StepTime> profile;
    RunOptions run = {WatcherOf(given), given.profile != nullptr ? &profile : nullptr};
    const Status deadline = SetDeadline(given.deadline_seconds, run.watcher);
    PerOutput<size_t> positions;
    const auto compute = [&]() -> StatusOr<Values> {
      FERRITE_TRY(deadline);
      return Compute(opened, {input_names, inputs, input_count},
                     {output_names, outputs, output_count}, given.keep_on_device, run, positions);
    };
    // Even a run with wrong arguments signals, so that the application's work is not left waiting.
    const void* sync = given.application_sync;
    FERRITE_ASSIGN(Values results,
                   sync == nullptr ? compute() : opened.RunOrdered(sync, run.watcher, compute));
    FERRITE_TRY(Deliver(opened.outputs(), std::move(results), positions, {outputs, output_count},
                        given.keep_on_device));
    for (const exec::StepTime& time : profile) {
      const ferrite_step_time step = {sizeof(step), time.name.c_str(), time.provider.c_str(),
                                      time.nanoseconds};
      given.profile(given.profile_user, &step);
    }
    return OkStatus();
  });
}
