#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/shape/dim.h"

namespace ferrite {

// An assumption about sizes that compiled code depends on.
struct Guard {
  enum class Kind : uint8_t { kZero, kNonZero, kNonNegative };

  Kind kind = Kind::kZero;
  Dim value;

  bool Holds(std::span<const int64_t> symbols) const;
  friend bool operator==(const Guard&, const Guard&) = default;
};

// The symbols of one compilation, each with the value it has in the run that prompted it.
//
// A question that the simplifier cannot settle is answered from those sample values, and the
// answer becomes a guard. So the compiled code serves every run that would answer alike.
class ShapeContext {
 public:
  // The largest value of a symbol. Products of a few of them still have usable bounds.
  static constexpr int64_t kMaxSymbol = (int64_t{1} << 31) - 1;

  Dim NewSymbol(std::string name, int64_t sample, int64_t min, int64_t max = kMaxSymbol);

  bool Equal(const Dim& a, const Dim& b);
  bool Equal(std::span<const Dim> a, std::span<const Dim> b);
  bool Less(const Dim& a, const Dim& b);
  bool AtMost(const Dim& a, const Dim& b);
  // Pins `dim` to its sample value, so every other value compiles again. This is for structure,
  // such as an axis or a window, never for a batch size or a sequence length.
  int64_t Specialise(const Dim& dim);

  // The sample value, with no guard: for messages, and for choices that affect only speed.
  int64_t Sample(const Dim& dim) const { return dim.Evaluate(samples_); }
  // The sample values as "[2,3]", for messages.
  std::string Describe(std::span<const Dim> shape) const;

  const std::vector<int64_t>& samples() const { return samples_; }
  const std::vector<std::string>& symbol_names() const { return names_; }
  // Without repeats.
  const std::vector<Guard>& guards() const { return guards_; }

 private:
  void Assume(Guard guard);

  std::vector<int64_t> samples_;
  std::vector<std::string> names_;
  std::vector<Guard> guards_;
};

}  // namespace ferrite
