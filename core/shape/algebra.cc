#include "core/shape/algebra.h"

#include <algorithm>
#include <bit>
#include <iterator>

#include "core/shape/saturating.h"

namespace ferrite {
namespace {

using saturating::kMax;
using saturating::kMin;

struct Interval {
  int64_t min;
  int64_t max;
};

bool IsUnbounded(int64_t bound) { return bound == kMin || bound == kMax; }

int64_t MultiplyBounds(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (IsUnbounded(a) || IsUnbounded(b)) return (a < 0) == (b < 0) ? kMax : kMin;
  return saturating::Multiply(a, b);
}

Interval operator*(Interval a, Interval b) {
  const auto [min, max] = std::minmax({MultiplyBounds(a.min, b.min), MultiplyBounds(a.min, b.max),
                                       MultiplyBounds(a.max, b.min), MultiplyBounds(a.max, b.max)});
  return {min, max};
}

Interval operator+(Interval a, Interval b) {
  return {a.min == kMin || b.min == kMin ? kMin : saturating::Add(a.min, b.min),
          a.max == kMax || b.max == kMax ? kMax : saturating::Add(a.max, b.max)};
}

Interval QuotientBounds(Interval a, Interval b) {
  if (b.min < 0) {
    const Interval negated = a * Interval{-1, -1};
    return {std::min(a.min, negated.min), std::max(a.max, negated.max)};
  }
  const int64_t least = std::max<int64_t>(b.min, 1);
  Interval result = {a.min == kMin ? kMin : saturating::Divide(a.min, a.min < 0 ? least : b.max),
                     a.max == kMax ? kMax : saturating::Divide(a.max, a.max < 0 ? b.max : least)};
  if (b.min == 0) result = {std::min<int64_t>(result.min, 0), std::max<int64_t>(result.max, 0)};
  return result;
}

Interval RemainderBounds(Interval a, Interval b) {
  Interval result = {b.min < 0 ? b.min : 0, b.max > 0 ? b.max - 1 : 0};
  if (a.min >= 0) result.max = std::min(result.max, a.max);
  return result;
}

Interval AtomBounds(Atom::Kind kind, Interval a, Interval b) {
  switch (kind) {
    case Atom::Kind::kFloorDiv:
      return QuotientBounds(a, b);
    case Atom::Kind::kMod:
      return RemainderBounds(a, b);
    case Atom::Kind::kMin:
      return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case Atom::Kind::kMax:
      return {std::max(a.min, b.min), std::max(a.max, b.max)};
    case Atom::Kind::kCeilLog2:
      return {CeilLog2(a.min).constant(), CeilLog2(a.max).constant()};
    case Atom::Kind::kSymbol:
    case Atom::Kind::kCounter:
      break;
  }
  return {kMin, kMax};
}

size_t Mix(size_t hash, uint64_t value) {
  return static_cast<size_t>((std::rotl<uint64_t>(hash, 23) ^ value) * 0x9e3779b97f4a7c15);
}

template <typename T>
int Order(const T& a, const T& b) {
  return a < b ? -1 : (b < a ? 1 : 0);
}

int CompareMonomials(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return Order(b.factors.size(), a.factors.size());
  for (size_t k = 0; k < a.factors.size(); ++k) {
    if (int order = DimAlgebra::Compare(a.factors[k], b.factors[k])) return order;
  }
  return 0;
}

void AppendScaled(const Dim& dim, int64_t scale, std::vector<Term>& terms) {
  if (scale == 0) return;
  for (const Term& term : dim.terms()) {
    terms.push_back({saturating::Multiply(term.coefficient, scale), term.factors});
  }
}

// Leaves one term for each monomial, in order, and returns the sum of the constant ones.
int64_t MergeTerms(std::vector<Term>& terms) {
  std::sort(terms.begin(), terms.end(),
            [](const Term& a, const Term& b) { return CompareMonomials(a, b) < 0; });
  int64_t constant = 0;
  Term* first_of_kind = nullptr;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant = saturating::Add(constant, std::exchange(term.coefficient, 0));
    } else if (first_of_kind != nullptr && CompareMonomials(*first_of_kind, term) == 0) {
      first_of_kind->coefficient =
          saturating::Add(first_of_kind->coefficient, std::exchange(term.coefficient, 0));
    } else {
      first_of_kind = &term;
    }
  }
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
  return constant;
}

}  // namespace

Dim DimAlgebra::FromTerms(std::vector<Term> terms, int64_t constant) {
  Dim result(saturating::Add(constant, MergeTerms(terms)));
  if (terms.empty()) return result;

  auto data = std::make_shared<Dim::Terms>();
  std::vector<int>& counters = data->counters;
  Interval sum = {0, 0};
  for (const Term& term : terms) {
    Interval product = {term.coefficient, term.coefficient};
    data->hash = Mix(data->hash, static_cast<uint64_t>(term.coefficient));
    for (const Atom& atom : term.factors) {
      product = product * Interval{atom.min, atom.max};
      data->hash = Mix(Mix(data->hash, static_cast<uint64_t>(atom.kind)), atom.id);
      data->hash = Mix(Mix(data->hash, atom.a.Hash()), atom.b.Hash());
      data->complexity = saturating::Add(data->complexity, 1);
      if (atom.kind == Atom::Kind::kCounter) counters.push_back(atom.id);
      for (const Dim* operand : {&atom.a, &atom.b}) {
        if (operand->is_constant()) continue;
        const Dim::Terms& inner = *operand->terms_;
        data->complexity = saturating::Add(data->complexity, inner.complexity);
        counters.insert(counters.end(), inner.counters.begin(), inner.counters.end());
      }
    }
    sum = sum + product;
  }
  std::sort(counters.begin(), counters.end());
  counters.erase(std::unique(counters.begin(), counters.end()), counters.end());
  data->min = sum.min;
  data->max = sum.max;
  data->list = std::move(terms);
  result.terms_ = std::move(data);
  return result;
}

Dim DimAlgebra::Add(const Dim& a, const Dim& b) {
  const int64_t constant = saturating::Add(a.constant_, b.constant_);
  if (a.is_constant() || b.is_constant()) {
    Dim result = a.is_constant() ? b : a;
    result.constant_ = constant;
    return result;
  }
  std::vector<Term> terms;
  terms.reserve(a.terms().size() + b.terms().size());
  AppendScaled(a, 1, terms);
  AppendScaled(b, 1, terms);
  return FromTerms(std::move(terms), constant);
}

Dim DimAlgebra::Multiply(const Dim& a, const Dim& b) {
  const int64_t constant = saturating::Multiply(a.constant_, b.constant_);
  if (a.is_constant() && b.is_constant()) return constant;
  if (a == 1) return b;
  if (b == 1) return a;
  std::vector<Term> terms;
  for (const Term& x : a.terms()) {
    for (const Term& y : b.terms()) {
      Term& product = terms.emplace_back();
      product.coefficient = saturating::Multiply(x.coefficient, y.coefficient);
      product.factors.reserve(x.factors.size() + y.factors.size());
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(product.factors));
    }
  }
  AppendScaled(a, b.constant_, terms);
  AppendScaled(b, a.constant_, terms);
  return FromTerms(std::move(terms), constant);
}

int DimAlgebra::Compare(const Dim& a, const Dim& b) {
  if (a.terms_ != b.terms_) {
    const std::span<const Term> x = a.terms();
    const std::span<const Term> y = b.terms();
    if (x.size() != y.size()) return Order(y.size(), x.size());
    for (size_t k = 0; k < x.size(); ++k) {
      if (int order = CompareMonomials(x[k], y[k])) return order;
      if (int order = Order(x[k].coefficient, y[k].coefficient)) return order;
    }
  }
  return Order(a.constant_, b.constant_);
}

int DimAlgebra::Compare(const Atom& a, const Atom& b) {
  if (a.kind != b.kind) return Order(a.kind, b.kind);
  if (a.id != b.id) return Order(a.id, b.id);
  if (int order = Compare(a.a, b.a)) return order;
  return Compare(a.b, b.b);
}

int64_t Dim::LowerBound() const {
  if (is_constant()) return constant_;
  return terms_->min == kMin ? kMin : saturating::Add(terms_->min, constant_);
}

int64_t Dim::UpperBound() const {
  if (is_constant()) return constant_;
  return terms_->max == kMax ? kMax : saturating::Add(terms_->max, constant_);
}

size_t Dim::Hash() const {
  return Mix(is_constant() ? 0 : terms_->hash, static_cast<uint64_t>(constant_));
}

bool HasCounters(const Atom& atom) {
  return atom.kind == Atom::Kind::kCounter || atom.a.HasCounters() || atom.b.HasCounters();
}

Dim MakeAtom(Atom::Kind kind, const Dim& a, const Dim& b) {
  const Interval bounds =
      AtomBounds(kind, {a.LowerBound(), a.UpperBound()}, {b.LowerBound(), b.UpperBound()});
  if (bounds.min == bounds.max) return bounds.min;
  return ToDim({kind, 0, a, b, bounds.min, bounds.max});
}

const Atom* AsAtom(const Dim& dim) {
  if (dim.constant() != 0 || dim.terms().size() != 1) return nullptr;
  const Term& term = dim.terms()[0];
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.data() : nullptr;
}

Factored FactorOut(const Dim& dim, const Atom& atom) {
  std::vector<Term> with;
  std::vector<Term> without;
  for (Term term : dim.terms()) {
    const auto found = std::find(term.factors.begin(), term.factors.end(), atom);
    const bool has_atom = found != term.factors.end();
    if (has_atom) term.factors.erase(found);
    (has_atom ? with : without).push_back(std::move(term));
  }
  return {DimAlgebra::FromTerms(std::move(with)),
          DimAlgebra::FromTerms(std::move(without), dim.constant())};
}

}  // namespace ferrite
