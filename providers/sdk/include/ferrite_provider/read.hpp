// Copies the host's FlatBuffers into the types of steps.hpp. It uses no FlatBuffers library, so a
// plugin is free to hold any version of that. The host has verified the bytes.
#pragma once

#include <ferrite_provider.h>

#include <bit>
#include <cstring>
#include <ferrite_provider/errors.hpp>
#include <ferrite_provider/steps.hpp>

namespace ferrite::provider {
namespace detail {

static_assert(std::endian::native == std::endian::little);
// The structs of the schema are copied as they lie.
static_assert(sizeof(Size) == 16 && sizeof(Binding) == 40 && sizeof(Instruction) == 24);

template <typename T>
T At(const char* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

inline const char* Follow(const char* offset) { return offset + At<uint32_t>(offset); }
inline std::string TextAt(const char* text) { return {text + 4, At<uint32_t>(text)}; }

// A field is known by its position in the schema, where a union counts twice.
class Table {
 public:
  explicit Table(const char* start) : start_(start) {}

  // A number or a struct.
  template <typename T>
  std::optional<T> Optional(int field) const {
    const char* address = Find(field);
    return address != nullptr ? std::optional(At<T>(address)) : std::nullopt;
  }
  template <typename T>
  T Get(int field) const {
    return Optional<T>(field).value_or(T{});
  }
  // The start of a table, a text or a list, or null.
  const char* Child(int field) const {
    const char* address = Find(field);
    return address != nullptr ? Follow(address) : nullptr;
  }

  // A list of numbers or structs.
  template <typename T>
  std::vector<T> List(int field) const {
    return Each(field, sizeof(T), At<T>);
  }
  // A list of tables or texts. `read` is given the start of each.
  template <typename T>
  std::vector<T> Children(int field, T (*read)(const char*)) const {
    return Each(field, 4, [&](const char* offset) { return read(Follow(offset)); });
  }

 private:
  const char* Find(int field) const {
    const char* directory = start_ - At<int32_t>(start_);
    const int entry = 4 + 2 * field;
    const int offset = entry < At<uint16_t>(directory) ? At<uint16_t>(directory + entry) : 0;
    return offset != 0 ? start_ + offset : nullptr;
  }

  template <typename Read>
  auto Each(int field, size_t stride, const Read& read) const
      -> std::vector<decltype(read(nullptr))> {
    std::vector<decltype(read(nullptr))> items;
    const char* list = Child(field);
    const size_t count = list != nullptr ? At<uint32_t>(list) : 0;
    items.reserve(count);
    for (size_t k = 0; k < count; ++k) items.push_back(read(list + 4 + k * stride));
    return items;
  }

  const char* start_;
};

inline Kernel KernelAt(const char* start) {
  const Table t(start);
  return {t.Get<int32_t>(0), t.Get<int32_t>(1), t.Get<int32_t>(2), t.List<KernelBuffer>(3),
          t.List<Instruction>(4)};
}

inline Launch LaunchAt(const char* start) {
  const Table t(start);
  return {t.Get<int32_t>(0), t.List<Size>(1), t.List<Size>(2), t.List<Binding>(3)};
}

inline Attribute AttributeAt(const char* start) {
  const Table t(start);
  return {TextAt(t.Child(0)), t.List<int64_t>(1), t.List<float>(2), t.Children(3, TextAt)};
}

inline Operand OperandAt(const char* start) {
  const Table t(start);
  return {t.Get<DType>(0), t.List<Size>(1),        t.Get<bool>(2),
          t.List<Size>(3), t.Optional<Binding>(4), t.Get<int32_t>(5)};
}

inline Node NodeAt(const char* start) {
  const Table t(start);
  return {TextAt(t.Child(0)), t.Children(1, AttributeAt), t.Children(2, OperandAt),
          t.Children(3, OperandAt)};
}

inline Step StepAt(const char* start) {
  const Table step(start);
  const Table t(step.Child(1));
  switch (step.Get<uint8_t>(0)) {
    case 1:
      return LaunchAt(step.Child(1));
    case 2:
      return Native{NodeAt(t.Child(0)),
                    t.Child(1) != nullptr ? std::optional(LaunchAt(t.Child(1))) : std::nullopt};
    case 3:
      return Repeat{t.Get<Size>(0), t.Get<int32_t>(1), t.Children(2, LaunchAt)};
    default:
      throw Error(FERRITE_PROVIDER_UNSUPPORTED, "a step is of an unknown kind");
  }
}

}  // namespace detail

// What `claim` and `pack` are given.
inline Node ReadNode(ferrite_bytes node) {
  return detail::NodeAt(detail::Follow(static_cast<const char*>(node.data)));
}

// What `compile` is given. Throws if the language is newer than these headers.
inline Program ReadProgram(ferrite_bytes steps) {
  const detail::Table t(detail::Follow(static_cast<const char*>(steps.data)));
  if (const int version = t.Get<int32_t>(0); version > FERRITE_KERNEL_LANGUAGE_VERSION) {
    throw Error(FERRITE_PROVIDER_UNSUPPORTED,
                "the steps use version " + std::to_string(version) + " of the kernel language");
  }
  return {t.Get<int32_t>(1), t.Get<int32_t>(2), t.Children(3, detail::KernelAt),
          t.Children(4, detail::StepAt)};
}

}  // namespace ferrite::provider
