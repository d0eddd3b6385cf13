#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "core/shape/dim.h"
#include "core/tensor/tensor.h"

namespace ferrite {

struct Graph;

using Attribute =
    std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
                 std::vector<std::string>, Tensor, std::shared_ptr<const Graph>, Shape>;

// The numbers or texts of an attribute, with a scalar as a list of one.
struct AttributeLists {
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::vector<std::string> strings;
};
AttributeLists AsLists(const Attribute& value);

// A node's attributes by name. Import has checked their types against the operator's schema, so
// the getters treat a value of another type as absent.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries) : entries_(entries) {}

  void Set(std::string name, Attribute value);
  void Erase(std::string_view name);
  bool Has(std::string_view name) const { return Lookup(name) != nullptr; }

  // Null when absent.
  template <typename T>
  const T* Find(std::string_view name) const {
    return std::get_if<T>(Lookup(name));
  }

  int64_t Int(std::string_view name, int64_t otherwise = 0) const;
  float Float(std::string_view name, float otherwise = 0) const;
  std::string String(std::string_view name, std::string_view otherwise = "") const;
  std::vector<int64_t> Ints(std::string_view name, std::vector<int64_t> otherwise = {}) const;
  std::vector<float> Floats(std::string_view name) const;
  std::vector<std::string> Strings(std::string_view name) const;

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  const Attribute* Lookup(std::string_view name) const;

  std::vector<Entry> entries_;
};

// Refuses attributes that ask for an element type that Ferrite lacks.
Status CheckTypeAttributes(const Attributes& attributes);
// For a node that no schema limits. Setting an attribute takes time for each of the others.
Status CheckAttributeCount(size_t count);

}  // namespace ferrite
