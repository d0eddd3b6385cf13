#include "core/shape/dim.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "core/shape/algebra.h"
#include "core/shape/saturating.h"

namespace ferrite {
namespace {

using Kind = Atom::Kind;

int64_t CeilLog2Of(int64_t value) {
  return value <= 1 ? 0 : static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(value - 1)));
}

int64_t EvaluateAtom(const Atom& atom, std::span<const int64_t> symbols) {
  switch (atom.kind) {
    case Kind::kSymbol:
      return static_cast<size_t>(atom.id) < symbols.size() ? symbols[atom.id] : 0;
    case Kind::kCounter:
      break;
    case Kind::kFloorDiv:
      return saturating::Divide(atom.a.Evaluate(symbols), atom.b.Evaluate(symbols));
    case Kind::kMod:
      return saturating::Remainder(atom.a.Evaluate(symbols), atom.b.Evaluate(symbols));
    case Kind::kMin:
      return std::min(atom.a.Evaluate(symbols), atom.b.Evaluate(symbols));
    case Kind::kMax:
      return std::max(atom.a.Evaluate(symbols), atom.b.Evaluate(symbols));
    case Kind::kCeilLog2:
      return CeilLog2Of(atom.a.Evaluate(symbols));
  }
  return 0;
}

Dim SubstituteInAtom(const Atom& atom, const std::function<std::optional<Dim>(int)>& replacement) {
  if (atom.kind == Kind::kCounter) {
    std::optional<Dim> value = replacement(atom.id);
    return value ? *std::move(value) : ToDim(atom);
  }
  const Dim a = atom.a.SubstituteCounters(replacement);
  const Dim b = atom.b.SubstituteCounters(replacement);
  if (a == atom.a && b == atom.b) return ToDim(atom);
  switch (atom.kind) {
    case Kind::kFloorDiv:
      return a / b;
    case Kind::kMod:
      return a % b;
    case Kind::kMin:
      return Min(a, b);
    case Kind::kMax:
      return Max(a, b);
    default:
      return CeilLog2(a);
  }
}

std::string AtomText(const Atom& atom, std::span<const std::string> names) {
  const auto operand = [&](const Dim& dim) {
    return dim.is_constant() || AsAtom(dim) != nullptr
               ? dim.ToString(names)
               : absl::StrCat("(", dim.ToString(names), ")");
  };
  switch (atom.kind) {
    case Kind::kSymbol:
      return static_cast<size_t>(atom.id) < names.size() ? names[atom.id]
                                                         : absl::StrCat("s", atom.id);
    case Kind::kCounter:
      return absl::StrCat("i", atom.id);
    case Kind::kFloorDiv:
      return absl::StrCat("(", operand(atom.a), "/", operand(atom.b), ")");
    case Kind::kMod:
      return absl::StrCat("(", operand(atom.a), "%", operand(atom.b), ")");
    case Kind::kMin:
      return absl::StrCat("min(", atom.a.ToString(names), ", ", atom.b.ToString(names), ")");
    case Kind::kMax:
      return absl::StrCat("max(", atom.a.ToString(names), ", ", atom.b.ToString(names), ")");
    case Kind::kCeilLog2:
      break;
  }
  return absl::StrCat("ceil_log2(", atom.a.ToString(names), ")");
}

Dim MakeCommutative(Kind kind, const Dim& a, const Dim& b) {
  return DimAlgebra::Compare(a, b) < 0 ? MakeAtom(kind, a, b) : MakeAtom(kind, b, a);
}

}  // namespace

Dim Dim::Symbol(int id, int64_t min, int64_t max) {
  return ToDim({Kind::kSymbol, id, 0, 0, min, max});
}

Dim Dim::Counter(int id, const Dim& extent) {
  if (extent.UpperBound() <= 1) return 0;
  return ToDim({Kind::kCounter, id, extent, 0, 0, extent.UpperBound() - 1});
}

std::span<const Term> Dim::terms() const {
  return is_constant() ? std::span<const Term>() : terms_->list;
}

bool Dim::HasCounters() const { return !is_constant() && !terms_->counters.empty(); }

bool Dim::UsesCounter(int id) const {
  return !is_constant() && std::binary_search(terms_->counters.begin(), terms_->counters.end(), id);
}

std::vector<int> Dim::Counters() const {
  return is_constant() ? std::vector<int>() : terms_->counters;
}

int64_t Dim::Complexity() const { return is_constant() ? 0 : terms_->complexity; }

std::optional<Dim> Dim::Coefficient(int counter_id) const {
  if (!UsesCounter(counter_id)) return Dim(0);
  const auto is_counter = [&](const Atom& atom) {
    return atom.kind == Kind::kCounter && atom.id == counter_id;
  };
  std::vector<Term> linear;
  for (const Term& term : terms()) {
    int degree = 0;
    for (const Atom& atom : term.factors) {
      if (atom.a.UsesCounter(counter_id) || atom.b.UsesCounter(counter_id)) return std::nullopt;
      degree += is_counter(atom) ? 1 : 0;
    }
    if (degree > 1) return std::nullopt;
    if (degree == 1) std::erase_if(linear.emplace_back(term).factors, is_counter);
  }
  return DimAlgebra::FromTerms(std::move(linear));
}

Dim Dim::SubstituteCounters(const std::function<std::optional<Dim>(int id)>& replacement) const {
  if (!HasCounters()) return *this;
  std::vector<Term> sum;
  for (const Term& term : terms()) {
    Term fixed = {term.coefficient};
    Dim product = 1;
    for (const Atom& atom : term.factors) {
      if (ferrite::HasCounters(atom)) {
        product = product * SubstituteInAtom(atom, replacement);
      } else {
        fixed.factors.push_back(atom);
      }
    }
    product = product * DimAlgebra::FromTerms({std::move(fixed)});
    sum.insert(sum.end(), product.terms().begin(), product.terms().end());
    sum.push_back({product.constant()});
  }
  return JoinDigits(DimAlgebra::FromTerms(std::move(sum), constant_));
}

int64_t Dim::Evaluate(std::span<const int64_t> symbols) const {
  int64_t sum = constant_;
  for (const Term& term : terms()) {
    int64_t product = term.coefficient;
    for (const Atom& atom : term.factors) {
      product = saturating::Multiply(product, EvaluateAtom(atom, symbols));
    }
    sum = saturating::Add(sum, product);
  }
  return sum;
}

std::string Dim::ToString(std::span<const std::string> symbol_names) const {
  std::string text;
  const auto append = [&](const Term& term) {
    const bool negative = term.coefficient < 0;
    text += text.empty() ? (negative ? "-" : "") : (negative ? " - " : " + ");
    const uint64_t magnitude = saturating::Magnitude(term.coefficient);
    const char* separator = "";
    if (magnitude != 1 || term.factors.empty()) {
      absl::StrAppend(&text, magnitude);
      separator = "*";
    }
    for (const Atom& atom : term.factors) {
      absl::StrAppend(&text, std::exchange(separator, "*"), AtomText(atom, symbol_names));
    }
  };
  for (const Term& term : terms()) append(term);
  if (constant_ != 0 || is_constant()) append({constant_});
  return text;
}

bool operator==(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_) return false;
  if (a.terms_ == b.terms_) return true;
  return !a.is_constant() && !b.is_constant() && a.terms_->hash == b.terms_->hash &&
         DimAlgebra::Compare(a, b) == 0;
}

Dim ToDim(const Atom& atom) { return DimAlgebra::FromTerms({Term{1, {atom}}}); }

Dim operator+(const Dim& a, const Dim& b) {
  Dim sum = DimAlgebra::Add(a, b);
  return a.is_constant() || b.is_constant() ? sum : JoinDigits(std::move(sum));
}

Dim operator-(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return saturating::Subtract(a.constant(), b.constant());
  return a + -b;
}

Dim operator-(const Dim& a) { return DimAlgebra::Multiply(a, -1); }

Dim operator*(const Dim& a, const Dim& b) { return DimAlgebra::Multiply(a, b); }

Dim CeilDiv(const Dim& a, const Dim& b) {
  const bool may_saturate = a.is_constant() && b.is_constant();
  const int64_t kLarge = int64_t{1} << 62;
  if (may_saturate || b.LowerBound() < 1 || b.constant() > kLarge) return -(-a / b);
  return (a + b - 1) / b;
}

Dim Min(const Dim& a, const Dim& b) {
  if (ProvablyAtMost(a, b)) return a;
  if (ProvablyAtMost(b, a)) return b;
  return MakeCommutative(Kind::kMin, a, b);
}

Dim Max(const Dim& a, const Dim& b) {
  if (ProvablyAtMost(a, b)) return b;
  if (ProvablyAtMost(b, a)) return a;
  return MakeCommutative(Kind::kMax, a, b);
}

Dim CeilLog2(const Dim& a) {
  return a.is_constant() ? CeilLog2Of(a.constant()) : MakeAtom(Kind::kCeilLog2, a, 0);
}

Dim ElementCount(std::span<const Dim> shape) {
  Dim count = 1;
  for (const Dim& size : shape) count = count * size;
  return count;
}

std::vector<int64_t> Evaluate(std::span<const Dim> dims, std::span<const int64_t> symbols) {
  std::vector<int64_t> values;
  values.reserve(dims.size());
  for (const Dim& dim : dims) values.push_back(dim.Evaluate(symbols));
  return values;
}

std::string ToString(std::span<const Dim> shape, std::span<const std::string> symbol_names) {
  std::string text = "[";
  for (size_t k = 0; k < shape.size(); ++k) {
    absl::StrAppend(&text, k > 0 ? "," : "", shape[k].ToString(symbol_names));
  }
  return text + "]";
}

}  // namespace ferrite
