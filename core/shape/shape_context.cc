#include "core/shape/shape_context.h"

#include <algorithm>
#include <utility>

namespace ferrite {
namespace {

// a - b or b - a, whichever starts with a positive term, so that one question makes one guard.
Dim Distance(const Dim& a, const Dim& b) {
  const Dim difference = a - b;
  const bool negative = !difference.is_constant() && difference.terms()[0].coefficient < 0;
  return negative ? -difference : difference;
}

}  // namespace

bool Guard::Holds(std::span<const int64_t> symbols) const {
  const int64_t number = value.Evaluate(symbols);
  switch (kind) {
    case Kind::kZero:
      return number == 0;
    case Kind::kNonZero:
      return number != 0;
    case Kind::kNonNegative:
      break;
  }
  return number >= 0;
}

Dim ShapeContext::NewSymbol(std::string name, int64_t sample, int64_t min, int64_t max) {
  samples_.push_back(sample);
  names_.push_back(std::move(name));
  return Dim::Symbol(static_cast<int>(samples_.size() - 1), min, max);
}

bool ShapeContext::Equal(const Dim& a, const Dim& b) {
  if (a == b) return true;
  if (a.UpperBound() < b.LowerBound() || b.UpperBound() < a.LowerBound()) return false;
  const bool equal = Sample(a) == Sample(b);
  const bool proved = equal ? ProvablyAtMost(a, b) && ProvablyAtMost(b, a)
                            : ProvablyAtMost(a + 1, b) || ProvablyAtMost(b + 1, a);
  if (!proved) Assume({equal ? Guard::Kind::kZero : Guard::Kind::kNonZero, Distance(a, b)});
  return equal;
}

bool ShapeContext::Equal(std::span<const Dim> a, std::span<const Dim> b) {
  if (a.size() != b.size()) return false;
  // One difference settles the question, so the other axes need no guard.
  for (size_t k = 0; k < a.size(); ++k) {
    if (Sample(a[k]) != Sample(b[k])) return Equal(a[k], b[k]);
  }
  for (size_t k = 0; k < a.size(); ++k) Equal(a[k], b[k]);
  return true;
}

bool ShapeContext::Less(const Dim& a, const Dim& b) { return !AtMost(b, a); }

bool ShapeContext::AtMost(const Dim& a, const Dim& b) {
  if (a.UpperBound() <= b.LowerBound()) return true;
  if (a.LowerBound() > b.UpperBound()) return false;
  const bool at_most = Sample(a) <= Sample(b);
  const Dim slack = at_most ? b - a : a - b - 1;
  if (!ProvablyAtMost(0, slack)) Assume({Guard::Kind::kNonNegative, slack});
  return at_most;
}

int64_t ShapeContext::Specialise(const Dim& dim) {
  const int64_t sample = Sample(dim);
  Equal(dim, sample);
  return sample;
}

std::string ShapeContext::Describe(std::span<const Dim> shape) const {
  Shape sizes;
  for (const Dim& dim : shape) sizes.emplace_back(Sample(dim));
  return ToString(sizes);
}

void ShapeContext::Assume(Guard guard) {
  if (std::find(guards_.begin(), guards_.end(), guard) == guards_.end()) {
    guards_.push_back(std::move(guard));
  }
}

}  // namespace ferrite
