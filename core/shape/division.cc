// Quotients and remainders of Dims, and their inverse: joining digits back into a number.

#include <algorithm>
#include <iterator>
#include <numeric>

#include "core/shape/algebra.h"
#include "core/shape/saturating.h"

namespace ferrite {
namespace {

using Kind = Atom::Kind;

// numerator = quotient * divisor + remainder
struct Division {
  Dim quotient;
  Dim remainder;
};

Dim FromTerm(Term term) { return DimAlgebra::FromTerms({std::move(term)}); }

// The terms, then the constant as a term without factors.
std::vector<Term> AllTerms(const Dim& dim) {
  std::vector<Term> terms(dim.terms().begin(), dim.terms().end());
  if (dim.constant() != 0) terms.push_back({dim.constant()});
  return terms;
}

Term LeadingTerm(const Dim& dim) {
  return dim.is_constant() ? Term{dim.constant()} : dim.terms()[0];
}

size_t TermCount(const Dim& dim) { return dim.terms().size() + (dim.constant() != 0 ? 1 : 0); }

std::optional<Term> DivideTerm(const Term& a, const Term& b) {
  if (saturating::Remainder(a.coefficient, b.coefficient) != 0 ||
      !std::includes(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end())) {
    return std::nullopt;
  }
  Term quotient = {saturating::Divide(a.coefficient, b.coefficient)};
  std::set_difference(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                      std::back_inserter(quotient.factors));
  return quotient;
}

Term CommonFactor(const Term& a, const Term& b) {
  const uint64_t gcd =
      std::gcd(saturating::Magnitude(a.coefficient), saturating::Magnitude(b.coefficient));
  Term common = {gcd > saturating::kMax ? 1 : static_cast<int64_t>(gcd)};
  std::set_intersection(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                        std::back_inserter(common.factors));
  return common;
}

// The greatest term that divides every term of `dim`.
Term Content(const Dim& dim) {
  Term content = LeadingTerm(dim);
  for (const Term& term : AllTerms(dim)) content = CommonFactor(content, term);
  return content;
}

// Polynomial long division, which stops at the first term that it cannot cancel.
Division LongDivide(const Dim& a, const Dim& b) {
  constexpr int kMaxSteps = 64;
  const Term leading = LeadingTerm(b);
  Division result = {0, a};
  for (int step = 0; step < kMaxSteps && result.remainder != 0; ++step) {
    std::optional<Term> term = DivideTerm(LeadingTerm(result.remainder), leading);
    if (!term) break;
    const Dim part = FromTerm(*std::move(term));
    result = {DimAlgebra::Add(result.quotient, part), DimAlgebra::Add(result.remainder, -part * b)};
  }
  return result;
}

// index * stride, where only the index has counters.
struct Strided {
  Term index;
  Dim stride;
};

std::vector<Strided> GroupByIndex(const Dim& dim) {
  std::vector<Strided> groups;
  for (const Term& term : AllTerms(dim)) {
    Term index;
    Term stride = {term.coefficient};
    for (const Atom& atom : term.factors) {
      (HasCounters(atom) ? index : stride).factors.push_back(atom);
    }
    auto group = std::find_if(groups.begin(), groups.end(), [&](const Strided& other) {
      return other.index.factors == index.factors;
    });
    if (group == groups.end()) group = groups.insert(group, {std::move(index), 0});
    group->stride = DimAlgebra::Add(group->stride, FromTerm(std::move(stride)));
  }
  return groups;
}

// Takes the evident multiples of `b` out of `a`.
Division SplitMultiples(const Dim& a, const Dim& b) {
  if (TermCount(b) == 1) {
    const Term divisor = LeadingTerm(b);
    std::vector<Term> multiples;
    std::vector<Term> others;
    for (const Term& term : a.terms()) {
      std::optional<Term> quotient = DivideTerm(term, divisor);
      if (quotient) {
        multiples.push_back(*std::move(quotient));
      } else {
        others.push_back(term);
      }
    }
    const int64_t carry = b.is_constant() ? saturating::Divide(a.constant(), b.constant()) : 0;
    const int64_t rest =
        b.is_constant() ? saturating::Remainder(a.constant(), b.constant()) : a.constant();
    return {DimAlgebra::FromTerms(std::move(multiples), carry),
            DimAlgebra::FromTerms(std::move(others), rest)};
  }
  Division result;
  for (const Strided& group : GroupByIndex(a)) {
    Division part = LongDivide(group.stride, b);
    const bool is_offset = group.index.factors.empty();
    if (part.remainder != 0 && !(is_offset && part.remainder.is_constant())) {
      part = {0, group.stride};
    }
    const Dim index = FromTerm(group.index);
    result = {DimAlgebra::Add(result.quotient, index * part.quotient),
              DimAlgebra::Add(result.remainder, index * part.remainder)};
  }
  return result;
}

// Whether b > 0, given that it is the divisor of `a` and so not zero.
bool IsPositiveDivisor(const Dim& b, const Dim& a) { return ProvablyNonNegative(b, a); }

// Finishes a division whose remainder provably lies between two neighbouring multiples of `b`.
std::optional<Division> Settle(const Division& split, const Dim& b, const Dim& numerator) {
  const Dim& rest = split.remainder;
  if (rest == 0) return split;
  if (b.is_constant()) {
    const int64_t carry = saturating::Divide(rest.LowerBound(), b.constant());
    if (b.constant() > 0 && rest.UpperBound() != saturating::kMax &&
        rest.LowerBound() != saturating::kMin &&
        carry == saturating::Divide(rest.UpperBound(), b.constant())) {
      return Division{split.quotient + carry, rest - b * carry};
    }
    return std::nullopt;
  }
  const int64_t carry = ProvablyNonNegative(rest, numerator) ? 0 : -1;
  const Dim remainder = DimAlgebra::Add(rest, b * -carry);
  // A divisor is not zero, which its bounds may not show.
  const bool is_minus_one = rest == -1 && IsPositiveDivisor(b, numerator);
  if (is_minus_one || ((carry == 0 || ProvablyNonNegative(remainder, numerator)) &&
                       ProvablyNonNegative(DimAlgebra::Add(b - 1, -remainder), numerator))) {
    return Division{split.quotient + carry, remainder};
  }
  return std::nullopt;
}

// a = factor * high + low with 0 <= low < factor, and b = factor * cofactor.
struct Reduced {
  Dim factor;
  Dim cofactor;
  Dim high;
  Dim low;
};

// Finds a proper factor of `b` at which `a` splits into a high and a low digit.
std::optional<Reduced> ReduceByCommonFactor(const Dim& a, const Dim& b) {
  std::vector<Dim> candidates;
  const auto consider = [&](Dim factor) {
    if (factor == 0 || factor == 1 || factor == b) return;
    if (std::find(candidates.begin(), candidates.end(), factor) != candidates.end()) return;
    candidates.push_back(std::move(factor));
  };
  const Term content = Content(b);
  if (TermCount(b) > 1) {
    for (const Strided& group : GroupByIndex(a)) consider(group.stride);
    consider(LongDivide(b, FromTerm(content)).quotient);
  }
  for (const Term& term : a.terms()) consider(FromTerm(CommonFactor(term, content)));

  for (const Dim& factor : candidates) {
    const Division cofactor = LongDivide(b, factor);
    if (cofactor.remainder != 0 || !IsPositiveDivisor(factor, a)) continue;
    if (std::optional<Division> digits = Settle(SplitMultiples(a, factor), factor, a)) {
      return Reduced{factor, cofactor.quotient, digits->quotient, digits->remainder};
    }
  }
  return std::nullopt;
}

// The positive n for which `dim` is x % (n * b).
std::optional<Dim> ModulusMultiple(const Dim& dim, const Dim& b) {
  const Atom* atom = AsAtom(dim);
  if (atom == nullptr || atom->kind != Kind::kMod) return std::nullopt;
  const Division multiple = LongDivide(atom->b, b);
  if (multiple.remainder != 0 || !IsPositiveDivisor(multiple.quotient, dim)) return std::nullopt;
  return multiple.quotient;
}

// a / b, where b is positive and `a` holds no evident multiple of it.
Dim ProperQuotient(const Dim& a, const Dim& b) {
  if (std::optional<Reduced> reduced = ReduceByCommonFactor(a, b)) {
    return reduced->high / reduced->cofactor;
  }
  if (std::optional<Dim> n = ModulusMultiple(a, b)) return AsAtom(a)->a / b % *n;
  // (x / y + z) / b is (x + y * z) / (y * b).
  for (const Term& term : a.terms()) {
    const Atom& atom = term.factors[0];
    if (term.coefficient != 1 || term.factors.size() != 1 || atom.kind != Kind::kFloorDiv) continue;
    const Dim offset = DimAlgebra::Add(a, -ToDim(atom));
    const Dim divisor = atom.b * b;
    constexpr int64_t kLargest = int64_t{1} << 40;
    if (!offset.is_constant() || LeadingTerm(divisor).coefficient > kLargest) continue;
    return (atom.a + atom.b * offset) / divisor;
  }
  return MakeAtom(Kind::kFloorDiv, a, b);
}

// a % b, where b is positive and `a` holds no evident multiple of it.
Dim ProperRemainder(const Dim& a, const Dim& b) {
  if (std::optional<Reduced> reduced = ReduceByCommonFactor(a, b)) {
    return reduced->high % reduced->cofactor * reduced->factor + reduced->low;
  }
  if (ModulusMultiple(a, b)) return AsAtom(a)->a % b;
  return MakeAtom(Kind::kMod, a, b);
}

// Joins `low`, which is x % n, with a digit of `sum` whose weight is n times its own.
std::optional<Dim> JoinWithHigherDigit(const Dim& sum, const Atom& low,
                                       std::span<const Atom* const> digits) {
  const auto [weight, rest] = FactorOut(sum, low);
  const Dim higher_weight = weight * low.b;
  for (const Atom* high : digits) {
    if (*high == low) continue;
    const auto [coefficient, others] = FactorOut(rest, *high);
    if (coefficient != higher_weight) continue;
    const Dim quotient = low.a / low.b;
    // The two may differ by a constant that division moved out of the quotient.
    const Dim excess = DimAlgebra::Add(quotient, -ToDim(*high));
    if (excess.is_constant()) return DimAlgebra::Add(others, weight * (low.a - low.b * excess));
    if (high->kind == Kind::kMod && IsPositiveDivisor(high->b, sum) &&
        quotient % high->b == ToDim(*high)) {
      return DimAlgebra::Add(others, weight * (low.a % (low.b * high->b)));
    }
  }
  return std::nullopt;
}

std::optional<Dim> JoinTwoDigits(const Dim& sum) {
  std::vector<const Atom*> digits;
  for (const Term& term : sum.terms()) {
    for (const Atom& atom : term.factors) {
      if ((atom.kind == Kind::kFloorDiv || atom.kind == Kind::kMod) &&
          std::none_of(digits.begin(), digits.end(), [&](const Atom* d) { return *d == atom; })) {
        digits.push_back(&atom);
      }
    }
  }
  if (digits.size() < 2) return std::nullopt;
  for (const Atom* low : digits) {
    if (low->kind != Kind::kMod) continue;
    if (std::optional<Dim> joined = JoinWithHigherDigit(sum, *low, digits)) return joined;
  }
  return std::nullopt;
}

}  // namespace

Dim JoinDigits(Dim sum) {
  constexpr int kMaxDigits = 32;
  for (int k = 0; k < kMaxDigits; ++k) {
    std::optional<Dim> joined = JoinTwoDigits(sum);
    if (!joined) break;
    sum = *std::move(joined);
  }
  return sum;
}

Dim operator/(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return saturating::Divide(a.constant(), b.constant());
  if (b == 0) return 0;
  if (b == 1) return a;
  const Division split = SplitMultiples(a, b);
  if (std::optional<Division> settled = Settle(split, b, a)) return settled->quotient;
  return split.quotient + (IsPositiveDivisor(b, a) ? ProperQuotient(split.remainder, b)
                                                   : MakeAtom(Kind::kFloorDiv, split.remainder, b));
}

Dim operator%(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return saturating::Remainder(a.constant(), b.constant());
  if (b == 0 || b == 1) return 0;
  const Division split = SplitMultiples(a, b);
  if (std::optional<Division> settled = Settle(split, b, a)) return settled->remainder;
  return IsPositiveDivisor(b, a) ? ProperRemainder(split.remainder, b)
                                 : MakeAtom(Kind::kMod, split.remainder, b);
}

}  // namespace ferrite
