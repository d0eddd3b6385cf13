#pragma once

// What the files of the simplifier share. Other modules use dim.h.

#include <optional>
#include <utility>
#include <vector>

#include "core/shape/dim.h"

namespace ferrite {

// Terms are in falling graded lexicographic order, on which long division relies.
struct Dim::Terms {
  std::vector<Term> list;
  std::vector<int> counters;
  size_t hash = 0;
  int64_t complexity = 0;
  // Bounds on the sum of `list`. The extremes of int64_t stand for "unbounded".
  int64_t min = 0;
  int64_t max = 0;
};

// Polynomial arithmetic, which treats atoms as opaque.
class DimAlgebra {
 public:
  // Sorts and merges `terms`, whose factors are sorted. A term without factors is a constant.
  static Dim FromTerms(std::vector<Term> terms, int64_t constant = 0);
  static Dim Add(const Dim& a, const Dim& b);
  static Dim Multiply(const Dim& a, const Dim& b);
  // A total order: negative, zero or positive.
  static int Compare(const Dim& a, const Dim& b);
  static int Compare(const Atom& a, const Atom& b);
};

inline bool operator==(const Atom& a, const Atom& b) { return DimAlgebra::Compare(a, b) == 0; }
inline bool operator<(const Atom& a, const Atom& b) { return DimAlgebra::Compare(a, b) < 0; }

bool HasCounters(const Atom& atom);
// The atom `kind(a, b)` with its bounds, unsimplified.
Dim MakeAtom(Atom::Kind kind, const Dim& a, const Dim& b);
// The atom that `dim` consists of, or null.
const Atom* AsAtom(const Dim& dim);

// coefficient * atom + rest, where `rest` does not have the atom as a factor.
struct Factored {
  Dim coefficient;
  Dim rest;
};
Factored FactorOut(const Dim& dim, const Atom& atom);

// Joins the quotients and remainders in `sum` that are digits of one number.
Dim JoinDigits(Dim sum);

// Whether dim >= 0 wherever the counters of `context` exist, that is, their extents are positive.
bool ProvablyNonNegative(const Dim& dim, const Dim& context);

}  // namespace ferrite
