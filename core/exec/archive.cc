#include "core/exec/archive.h"

#include <algorithm>
#include <stdexcept>
#include <tuple>
#include <type_traits>

namespace ferrite::exec {
namespace {

// A structured binding names every field, so a struct cannot gain one that is not saved.
#define FERRITE_FIELDS(Type, ...) \
  auto FieldsOf(Type& value) {    \
    auto& [__VA_ARGS__] = value;  \
    return std::tie(__VA_ARGS__); \
  }

FERRITE_FIELDS(Addressing, digits, first)
FERRITE_FIELDS(Addressing::Digit, axis, unit, stride)
FERRITE_FIELDS(Atom, kind, id, a, b, min, max)
FERRITE_FIELDS(CompiledGraph, signature, declined, slot_count, entropy_count, constants, sizes,
               device_stages, host_stages, results, result_types, rest, rest_policies, symbol_names,
               placements, preferred_orders)
FERRITE_FIELDS(CompiledGraph::DeviceStage, device, region, inputs, outputs)
FERRITE_FIELDS(CompiledGraph::HostStage, alone, policies, inputs, outputs)
FERRITE_FIELDS(CompiledGraph::Sizes, slot, type, elements)
FERRITE_FIELDS(Graph, values, nodes, inputs, outputs)
FERRITE_FIELDS(Guard, kind, dim)
FERRITE_FIELDS(Node, op, inputs, outputs, attributes, name, source_op, opset)
FERRITE_FIELDS(Report::Placement, node, op, provider, reason, reads)
FERRITE_FIELDS(SavedVariant, compiled, nested)
FERRITE_FIELDS(TensorType, dtype, shape)
FERRITE_FIELDS(TensorView, dtype, shape, strides, offset)
FERRITE_FIELDS(Term, coefficient, factors)
FERRITE_FIELDS(ValueInfo, name, type, constant, dims)
FERRITE_FIELDS(passes::InputPolicy, axis_names, covers_one, holds_sizes)
FERRITE_FIELDS(passes::Signature::Input, kind, type, elements, exact)
FERRITE_FIELDS(plan::ArenaPlan, first_symbol, blocks)
FERRITE_FIELDS(plan::ArenaPlan::Block, bytes, beneath, first_step, last_step)
FERRITE_FIELDS(plan::Check, where, message, limit)
FERRITE_FIELDS(plan::StepLabel, name, kind, nodes, result, checks)
FERRITE_FIELDS(plan::Weight, tensor, packing)
FERRITE_FIELDS(plan::Weight::Packing, name, bytes, addressing, node, input)
FERRITE_FIELDS(plan::WrittenRegion, input_count, outputs, weights, arena, program, sizes, steps)
#undef FERRITE_FIELDS

auto FieldsOf(passes::Signature& signature) { return signature.Fields(); }

template <typename First, typename Second>
auto FieldsOf(std::pair<First, Second>& pair) {
  return std::tie(pair.first, pair.second);
}

template <typename T>
concept Bitwise = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, ValueId>;

// Writes values or reads them, by the same code. Writing changes none. Reading throws
// std::out_of_range.
class Archive {
 public:
  explicit Archive(plan::Tables& tables) : tables_(tables) {}
  Archive(plan::Tables& tables, std::span<const uint8_t> bytes)
      : tables_(tables), reading_(true), unread_(bytes) {}

  std::vector<uint8_t> Take() { return std::move(written_); }

  template <typename T>
  void Pass(T& value) {
    if constexpr (Bitwise<T>) {
      PassBytes(&value, sizeof(value));
    } else {
      std::apply([&](auto&... fields) { (Pass(fields), ...); }, FieldsOf(value));
    }
  }

  void Pass(std::string& text) { PassList(text); }

  template <typename T>
  void Pass(std::vector<T>& list) {
    PassList(list);
  }

  template <typename Key, typename T>
  void Pass(std::map<Key, T>& map) {
    std::vector<std::pair<Key, T>> entries(map.begin(), map.end());
    Pass(entries);
    if (reading_) map.insert(entries.begin(), entries.end());
  }

  template <typename T>
  void Pass(std::optional<T>& optional) {
    if (!Passed(optional.has_value())) return;
    if (reading_) optional = T();
    Pass(*optional);
  }

  template <typename T>
  void Pass(std::shared_ptr<const T>& pointer) {
    if (reading_) pointer = std::make_shared<T>();
    Pass(const_cast<T&>(*pointer));
  }

  // A graph of the model is only a number.
  void Pass(std::shared_ptr<const Graph>& graph) {
    if (!Passed(graph != nullptr)) return;
    if (Passed(tables_.graphs.Has(graph.get()))) return PassNumber(graph, tables_.graphs);
    if (reading_) graph = std::make_shared<Graph>();
    Pass(const_cast<Graph&>(*graph));
  }

  void Pass(Tensor& tensor) {
    if (!Passed(tensor.defined())) return;
    TensorView view = TensorView::Of(tensor);
    std::shared_ptr<Storage> storage = tensor.storage();
    Pass(view);
    PassNumber(storage, tables_.storages);
    if (reading_) tensor = {view.dtype, view.shape, view.strides, view.offset, storage};
  }

  void Pass(Attributes& attributes) {
    std::vector<Attributes::Entry> entries = attributes.entries();
    Pass(entries);
    if (!reading_) return;
    for (auto& [name, value] : entries) attributes.Set(name, std::move(value));
  }

  void Pass(Attribute& attribute) {
    const size_t kind = Passed(attribute.index());
    if (reading_)
      Emplace(attribute, kind, std::make_index_sequence<std::variant_size_v<Attribute>>());
    std::visit([&](auto& value) { Pass(value); }, attribute);
  }

  // Each Dim that is not a constant is spelled out once.
  void Pass(Dim& dim) {
    const bool is_constant = Passed(dim.is_constant());
    if (!is_constant && Passed(dim_numbers_.contains(dim))) {
      const size_t number = Passed(reading_ ? 0 : dim_numbers_[dim]);
      if (reading_) dim = dims_.at(number);
      return;
    }
    const int64_t constant = Passed(dim.constant());
    if (reading_) dim = constant;
    if (is_constant) return;
    std::vector<Term> terms(dim.terms().begin(), dim.terms().end());
    Pass(terms);
    for (const Term& term : reading_ ? std::span(terms) : std::span<Term>()) {
      Dim product = term.coefficient;
      for (const Atom& atom : term.factors) product = product * ToDim(atom);
      dim = dim + product;
    }
    if (!reading_) dim_numbers_.emplace(dim, dims_.size());
    dims_.push_back(dim);
  }

 private:
  void PassBytes(void* data, size_t size) {
    auto* bytes = static_cast<uint8_t*>(data);
    if (!reading_) {
      written_.insert(written_.end(), bytes, bytes + size);
      return;
    }
    Require(size);
    std::copy_n(unread_.begin(), size, bytes);
    unread_ = unread_.subspan(size);
  }

  void Require(size_t bytes) const {
    if (bytes > unread_.size()) throw std::out_of_range("archive");
  }

  // Writes `value`, or reads what was written in its place.
  template <typename T>
  T Passed(T value) {
    Pass(value);
    return value;
  }

  template <typename List>
  void PassList(List& list) {
    const size_t size = Passed(static_cast<uint32_t>(list.size()));
    if (reading_) {
      Require(size);
      list.resize(size);
    }
    if constexpr (Bitwise<typename List::value_type>) {
      PassBytes(list.data(), size * sizeof(list[0]));
    } else {
      for (auto& item : list) Pass(item);
    }
  }

  template <typename T>
  void PassNumber(std::shared_ptr<T>& item, plan::Numbered<T>& table) {
    const size_t number = Passed(reading_ ? 0 : table.NumberOf(item));
    if (reading_) item = table.all().at(number);
  }

  template <size_t... kKinds>
  static void Emplace(Attribute& attribute, size_t kind, std::index_sequence<kKinds...>) {
    ((kind == kKinds ? void(attribute.emplace<kKinds>()) : void()), ...);
  }

  plan::Tables& tables_;
  const bool reading_ = false;
  std::span<const uint8_t> unread_;
  std::vector<uint8_t> written_;
  std::vector<Dim> dims_;
  HashMap<Dim, size_t> dim_numbers_;
};

}  // namespace

std::vector<uint8_t> WriteVariants(const SavedVariants& variants, plan::Tables& tables) {
  Archive archive(tables);
  archive.Pass(const_cast<SavedVariants&>(variants));
  return archive.Take();
}

StatusOr<SavedVariants> ReadVariants(std::span<const uint8_t> bytes, plan::Tables& tables) try {
  SavedVariants variants;
  Archive(tables, bytes).Pass(variants);
  return variants;
} catch (const std::out_of_range&) {
  return Invalid("the plan is damaged: its compiled part is malformed");
}

}  // namespace ferrite::exec
