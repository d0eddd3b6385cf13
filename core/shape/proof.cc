// Proves inequalities between Dims by replacing one atom at a time with its worst case.

#include <algorithm>

#include "core/shape/algebra.h"
#include "core/shape/saturating.h"

namespace ferrite {
namespace {

using Kind = Atom::Kind;

// Whether the arithmetic that made `dim` may have saturated.
bool HasHugeNumber(const Dim& dim) {
  constexpr uint64_t kHuge = uint64_t{1} << 60;
  return saturating::Magnitude(dim.constant()) > kHuge ||
         std::any_of(dim.terms().begin(), dim.terms().end(), [](const Term& term) {
           return saturating::Magnitude(term.coefficient) > kHuge;
         });
}

// Counters go before the sizes that bound them, and compound atoms before their parts.
const Atom& NextToEliminate(const Dim& dim) {
  const auto rank = [](const Atom& atom) {
    return std::pair(HasCounters(atom), atom.kind == Kind::kCounter || atom.kind == Kind::kSymbol
                                            ? 0
                                            : std::max(atom.a.Complexity(), atom.b.Complexity()));
  };
  const Atom* next = dim.terms()[0].factors.data();
  for (const Term& term : dim.terms()) {
    for (const Atom& atom : term.factors) {
      if (rank(atom) > rank(*next)) next = &atom;
    }
  }
  return *next;
}

class Prover {
 public:
  explicit Prover(const Dim& context) { LearnFromCounters(context); }

  bool NonNegative(const Dim& dim) {
    if (HasHugeNumber(dim)) return false;
    if (dim.LowerBound() >= 0) return true;
    if (dim.UpperBound() < 0 || --steps_left_ < 0) return false;

    const Atom& atom = NextToEliminate(dim);
    const Factored form = FactorOut(dim, atom);
    const bool is_choice = atom.kind == Kind::kMin || atom.kind == Kind::kMax;
    const bool rising = NonNegative(form.coefficient);
    if (rising || NonNegative(-form.coefficient)) {
      if (rising ? HoldsAtLowest(form, atom) : HoldsAtHighest(form, atom)) return true;
    }
    return is_choice && HoldsAt(form, atom.a) && HoldsAt(form, atom.b);
  }

 private:
  // A counter exists only where its extent is positive, which may raise the extent's own bounds.
  void LearnFromCounters(const Dim& dim) {
    if (!dim.HasCounters()) return;
    for (const Term& term : dim.terms()) {
      for (const Atom& atom : term.factors) {
        if (atom.kind == Kind::kCounter) LearnPositive(atom.a);
        LearnFromCounters(atom.a);
      }
    }
  }

  void LearnPositive(const Dim& extent) {
    if (extent.LowerBound() >= 1 || extent.terms().size() != 1) return;
    const Term& term = extent.terms()[0];
    if (term.coefficient < 0) return;
    const int64_t least = CeilDiv(1 - Dim(extent.constant()), term.coefficient).constant();
    if (term.factors.size() == 1) {
      known_minima_.emplace_back(term.factors[0], least);
    } else if (least >= 1) {
      for (const Atom& atom : term.factors) {
        if (atom.min == 0) known_minima_.emplace_back(atom, 1);
      }
    }
  }

  int64_t Minimum(const Atom& atom) const {
    int64_t minimum = atom.min;
    for (const auto& [known, value] : known_minima_) {
      if (known == atom) minimum = std::max(minimum, value);
    }
    return minimum;
  }

  bool HoldsAt(const Factored& form, const Dim& value) {
    return NonNegative(DimAlgebra::Add(form.rest, form.coefficient * value));
  }

  // For a quotient q by `divisor`, tries `scaled` in place of q * divisor.
  bool HoldsAtScaled(const Factored& form, const Dim& scaled, const Dim& divisor) {
    return HoldsAt({form.coefficient, (form.rest + 1) * divisor - 1}, scaled);
  }

  bool HoldsAtLowest(const Factored& form, const Atom& atom) {
    if (atom.min != saturating::kMin && HoldsAt(form, Minimum(atom))) return true;
    switch (atom.kind) {
      case Kind::kMax:
        return HoldsAt(form, atom.a) || HoldsAt(form, atom.b);
      case Kind::kMod:
        return atom.min < 0 && NonNegative(atom.b) && HoldsAt(form, 0);
      case Kind::kFloorDiv:
        return NonNegative(atom.b) &&
               ((atom.min < 0 && NonNegative(atom.a) && HoldsAt(form, 0)) ||
                HoldsAtScaled(form, DimAlgebra::Add(atom.a + 1, -atom.b), atom.b));
      default:
        return false;
    }
  }

  bool HoldsAtHighest(const Factored& form, const Atom& atom) {
    switch (atom.kind) {
      case Kind::kCounter:
        return HoldsAt(form, atom.a - 1);
      case Kind::kMin:
        return HoldsAt(form, atom.a) || HoldsAt(form, atom.b);
      case Kind::kMod:
        return NonNegative(atom.b) &&
               (HoldsAt(form, atom.b - 1) || (NonNegative(atom.a) && HoldsAt(form, atom.a)));
      case Kind::kFloorDiv: {
        if (!NonNegative(atom.b)) return false;
        const std::optional<Dim> highest = HighestOfLinear(atom.a);
        return (highest && HoldsAt(form, *highest / atom.b)) || HoldsAtScaled(form, atom.a, atom.b);
      }
      default:
        return atom.max != saturating::kMax && HoldsAt(form, atom.max);
    }
  }

  // The greatest value of `dim` over its counters, when it is a sum of strided counters.
  std::optional<Dim> HighestOfLinear(Dim dim) {
    if (!dim.HasCounters()) return std::nullopt;
    while (dim.HasCounters()) {
      const Atom& atom = NextToEliminate(dim);
      const auto [stride, rest] = FactorOut(dim, atom);
      if (atom.kind != Kind::kCounter || !NonNegative(stride)) return std::nullopt;
      dim = DimAlgebra::Add(rest, stride * (atom.a - 1));
    }
    return dim;
  }

  std::vector<std::pair<Atom, int64_t>> known_minima_;
  int steps_left_ = 256;
};

}  // namespace

bool ProvablyNonNegative(const Dim& dim, const Dim& context) {
  if (dim.LowerBound() >= 0) return true;
  return dim.UpperBound() >= 0 && Prover(context).NonNegative(dim);
}

bool ProvablyAtMost(const Dim& a, const Dim& b) {
  if (a.UpperBound() <= b.LowerBound() || a == b) return true;
  if (a.LowerBound() > b.UpperBound()) return false;
  const Dim gap = DimAlgebra::Add(b, -a);
  return ProvablyNonNegative(gap, gap);
}

}  // namespace ferrite
