// Walks a program's steps, for a provider that works during `submit`.
#pragma once

#include <ferrite_provider.h>

#include <concepts>
#include <ferrite_provider/errors.hpp>
#include <ferrite_provider/steps.hpp>

namespace ferrite::provider {

inline constexpr ferrite_fault kNoFault = {-1, 0, 0};

// What a `fault` instruction recorded.
struct Fault {
  int32_t check;
  int64_t value;
};

// Turns the symbolic parts of a step into the numbers and addresses of one submission.
class Run {
 public:
  Run(const Program& program, const ferrite_submission& submission)
      : program_(program),
        submission_(submission),
        sizes_(submission.sizes, submission.sizes + program.size_count) {}

  int64_t Evaluate(const Size& size) const { return size.fixed() ? size.value : sizes_[size.slot]; }
  std::vector<int64_t> Evaluate(const std::vector<Size>& sizes) const {
    std::vector<int64_t> values;
    for (const Size& size : sizes) values.push_back(Evaluate(size));
    return values;
  }

  // For a provider whose buffer handles are host addresses.
  template <typename T = void>
  T* Address(const Binding& binding) const {
    void* start =
        static_cast<char*>(submission_.buffers[binding.buffer]) + Evaluate(binding.offset);
    return static_cast<T*>(start);
  }

  // Calls `work` with each Launch and Native in order, as often as it is repeated, until one
  // returns a Fault. `work` returns std::optional<Fault>, and need take only one of the two types.
  // Gives what `wait` must report, and throws if the run is cancelled.
  template <typename Work>
  ferrite_fault Steps(const Work& work) {
    for (size_t k = 0; k < program_.steps.size(); ++k) {
      const std::optional<Fault> fault =
          std::visit([&](const auto& step) { return Do(step, work); }, program_.steps[k]);
      if (fault) return {static_cast<int32_t>(k), fault->check, fault->value};
    }
    return kNoFault;
  }

 private:
  template <typename Kind, typename Work>
  std::optional<Fault> Do(const Kind& step, const Work& work) {
    if (submission_.cancelled != nullptr &&
        submission_.cancelled(submission_.cancel_closure) != 0) {
      throw Error(FERRITE_PROVIDER_CANCELLED, "the run was cancelled");
    }
    if constexpr (std::same_as<Kind, Repeat>) {
      const int64_t count = Evaluate(step.count);
      for (int64_t iteration = 0; iteration < count; ++iteration) {
        sizes_[step.counter_slot] = iteration;
        for (const Launch& launch : step.launches) {
          if (const std::optional<Fault> fault = Do(launch, work)) return fault;
        }
      }
      return std::nullopt;
    } else if constexpr (std::invocable<const Work&, const Kind&>) {
      return work(step);
    } else {
      throw Error(FERRITE_PROVIDER_UNSUPPORTED, "a step is of a kind that it does not run");
    }
  }

  const Program& program_;
  const ferrite_submission& submission_;
  std::vector<int64_t> sizes_;
};

}  // namespace ferrite::provider
