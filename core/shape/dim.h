#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ferrite {

struct Atom;
struct Term;

// A symbolic integer: a polynomial over atoms, always in simplified canonical form. It is an
// immutable value, cheap to copy, and safe to share between threads.
//
// One simplifier serves both tensor sizes and the index arithmetic of kernels. With counters
// j < N and k, it knows that (k * N + j) / N is k and that (k / N) * N + k % N is k, whether N is
// a number or a symbol. Arithmetic on constants saturates instead of overflowing.
class Dim {
 public:
  Dim() = default;
  Dim(int64_t constant) : constant_(constant) {}

  // A size that the host knows before it launches a kernel, with min <= value <= max.
  static Dim Symbol(int id, int64_t min, int64_t max);
  // A loop or grid counter, with 0 <= value < extent. Counters are numbered apart from symbols.
  // `extent` holds no counter. An extent of 1 gives the constant 0.
  static Dim Counter(int id, const Dim& extent);

  bool is_constant() const { return terms_ == nullptr; }
  // The constant term, which is the whole value when `is_constant()`.
  int64_t constant() const { return constant_; }
  // The other terms, in canonical order.
  std::span<const Term> terms() const;

  // Bounds that hold for every value of the symbols and counters.
  int64_t LowerBound() const;
  int64_t UpperBound() const;

  bool HasCounters() const;
  bool UsesCounter(int id) const;
  // The ids of the counters used, ascending.
  std::vector<int> Counters() const;
  // Returns c where this is c * counter + rest and neither c nor rest uses that counter.
  std::optional<Dim> Coefficient(int counter_id) const;
  // Replaces each counter for which `replacement` has an answer, all at once, and simplifies.
  Dim SubstituteCounters(const std::function<std::optional<Dim>(int id)>& replacement) const;

  // `symbols` is indexed by id. Counters count as 0. Never traps, and does not allocate.
  int64_t Evaluate(std::span<const int64_t> symbols) const;

  // For example "2*s0 + 1". Symbols beyond `symbol_names` print as "s<id>", counters as "i<id>".
  std::string ToString(std::span<const std::string> symbol_names = {}) const;
  size_t Hash() const;
  // The number of atoms written out, nested ones included. Work on a Dim grows with this.
  int64_t Complexity() const;

  // True when the two are provably equal. False does not prove that they differ: to branch on
  // sizes, ask a ShapeContext.
  friend bool operator==(const Dim& a, const Dim& b);
  template <typename H>
  friend H AbslHashValue(H state, const Dim& dim) {
    return H::combine(std::move(state), dim.Hash());
  }

 private:
  friend class DimAlgebra;
  struct Terms;

  int64_t constant_ = 0;
  std::shared_ptr<const Terms> terms_;
};

// A factor that the polynomial cannot see into.
struct Atom {
  enum class Kind : uint8_t { kSymbol, kCounter, kFloorDiv, kMod, kMin, kMax, kCeilLog2 };

  Kind kind = Kind::kSymbol;
  int id = 0;  // Of a symbol or a counter.
  Dim a;       // The first operand, or a counter's extent.
  Dim b;
  int64_t min = 0;  // Bounds on the atom's value.
  int64_t max = 0;
};

// coefficient * factors[0] * factors[1] * ...
struct Term {
  int64_t coefficient = 1;
  std::vector<Atom> factors;
};

// The value of a single atom.
Dim ToDim(const Atom& atom);

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
// Division rounds down and the remainder takes the divisor's sign. A zero divisor gives 0, except
// that the simplifier takes a symbolic divisor to be non-zero: (a * b) / b is a.
Dim operator/(const Dim& a, const Dim& b);
Dim operator%(const Dim& a, const Dim& b);
Dim CeilDiv(const Dim& a, const Dim& b);
Dim Min(const Dim& a, const Dim& b);
Dim Max(const Dim& a, const Dim& b);
// The least n >= 0 with 2^n >= a: the number of passes of a sort or a scan.
Dim CeilLog2(const Dim& a);

// Whether a <= b for every value of the symbols and counters.
bool ProvablyAtMost(const Dim& a, const Dim& b);

using Shape = std::vector<Dim>;

// The product of the sizes.
Dim ElementCount(std::span<const Dim> shape);
// The value of each of `dims`. Constants need no `symbols`.
std::vector<int64_t> Evaluate(std::span<const Dim> dims, std::span<const int64_t> symbols = {});
// For example "[s0,3,224,224]".
std::string ToString(std::span<const Dim> shape, std::span<const std::string> symbol_names = {});

}  // namespace ferrite
