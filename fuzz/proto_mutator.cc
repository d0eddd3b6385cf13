// Changes one field of a Protobuf message and mends the lengths around it. Changing plain bytes
// would leave few inputs that parse. It knows only the wire format.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };
constexpr int kDeepest = 24;

struct Field {
  uint64_t tag;
  std::string_view whole;
  std::string_view value;
  int parent;  // Or -1.

  int wire_type() const { return static_cast<int>(tag & 7); }
};

std::optional<uint64_t> TakeVarint(std::string_view& bytes) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    number |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return number;
  }
  return std::nullopt;
}

std::string Varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

// Appends the fields, and those of each value that reads as a message. False if `bytes` is not one.
bool Parse(std::string_view bytes, int parent, int depth, std::vector<Field>& fields) {
  while (!bytes.empty()) {
    const char* begin = bytes.data();
    const uint64_t tag = TakeVarint(bytes).value_or(0);
    std::optional<uint64_t> size;
    if (std::string_view rest = bytes; (tag & 7) == kVarint && TakeVarint(rest)) {
      size = bytes.size() - rest.size();
    }
    if ((tag & 7) == kSized) size = TakeVarint(bytes);
    if ((tag & 7) == kFixed32) size = 4;
    if ((tag & 7) == kFixed64) size = 8;
    if (tag < 8 || !size || *size > bytes.size()) return false;
    const Field field = {tag, {begin, bytes.data() + *size}, bytes.substr(0, *size), parent};
    fields.push_back(field);
    const int index = static_cast<int>(fields.size()) - 1;
    if (field.wire_type() == kSized && depth < kDeepest &&
        !Parse(field.value, index, depth + 1, fields)) {
      fields.resize(index + 1);
    }
    bytes.remove_prefix(*size);
  }
  return true;
}

std::string Written(const Field& field, std::string_view value) {
  return (Varint(field.tag) + (field.wire_type() == kSized ? Varint(value.size()) : "")) += value;
}

class Message {
 public:
  Message(const uint8_t* data, size_t size, unsigned seed)
      : bytes_(reinterpret_cast<const char*>(data), size), random_(seed) {
    if (!Parse(bytes_, -1, 0, fields_)) fields_.clear();
  }

  bool empty() const { return fields_.empty(); }
  size_t Below(size_t count) { return random_() % count; }
  const Field& AnyField() { return fields_[Below(fields_.size())]; }

  // A field of this message that has the tag of one of `other`, and whose parent has too.
  const Field* FieldLike(const Field& field, const Message& other) {
    std::vector<const Field*> alike;
    for (const Field& each : fields_) {
      if (each.tag == field.tag && ParentTag(each) == other.ParentTag(field))
        alike.push_back(&each);
    }
    return alike.empty() ? nullptr : alike[Below(alike.size())];
  }

  // The whole message, with `bytes` where `field` was.
  std::string With(const Field& field, std::string_view bytes) const {
    const std::string_view around = field.parent < 0 ? bytes_ : fields_[field.parent].value;
    const auto before = static_cast<size_t>(field.whole.data() - around.data());
    const std::string value = std::string(around).replace(before, field.whole.size(), bytes);
    return field.parent < 0 ? value
                            : With(fields_[field.parent], Written(fields_[field.parent], value));
  }

  std::string Mutated() {
    const Field& field = AnyField();
    switch (Below(12)) {
      case 0:
        return With(field, "");
      case 1:
        return With(field, std::string(field.whole) += field.whole);
      case 2:
      case 3:
        return With(field, FieldLike(field, *this)->whole);
      default:
        return With(field, Written(field, NewValue(field)));
    }
  }

 private:
  uint64_t ParentTag(const Field& field) const {
    return field.parent < 0 ? 0 : fields_[field.parent].tag;
  }

  // Small, or beside a power of two.
  uint64_t TellingInteger() {
    const uint64_t size = Below(3) != 0 ? Below(18) : (uint64_t{1} << Below(64)) + Below(3) - 1;
    return Below(5) == 0 ? -size : size;
  }

  std::string NewValue(const Field& field) {
    using Limits = std::numeric_limits<float>;
    constexpr float kFloats[] = {
        0, -1, 0.5, 3e9, -1e30, 1e-40, Limits::infinity(), Limits::quiet_NaN()};
    if (field.wire_type() == kVarint) return Varint(TellingInteger());
    std::string value(field.value);
    const auto overwrite = [&](auto number) {
      std::memcpy(&value[Below(value.size() / sizeof(number)) * sizeof(number)], &number,
                  sizeof(number));
      return value;
    };
    if (value.empty()) return value;
    if (value.size() % 8 == 0 && Below(3) != 0) return overwrite(TellingInteger());
    if (value.size() % 4 == 0 && Below(2) != 0)
      return overwrite(kFloats[Below(std::size(kFloats))]);
    if (field.wire_type() == kSized && Below(4) == 0) return "";
    LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(value.data()), value.size(), value.size());
    return value;
  }

  std::string_view bytes_;
  std::vector<Field> fields_;
  std::minstd_rand random_;
};

size_t Deliver(const std::string& bytes, uint8_t* out, size_t max_size) {
  return bytes.copy(reinterpret_cast<char*>(out), max_size);
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  Message message(data, size, seed);
  // The parser gets its share too.
  if (message.empty() || message.Below(16) == 0) return LLVMFuzzerMutate(data, size, max_size);
  return Deliver(message.Mutated(), data, max_size);
}

// Puts a field of the second message in the place of a like one of the first, or beside it.
extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size,
                                            const uint8_t* second, size_t second_size, uint8_t* out,
                                            size_t max_size, unsigned seed) {
  Message taker(first, first_size, seed);
  Message giver(second, second_size, seed + 1);
  if (taker.empty() || giver.empty()) return 0;
  const Field& given = giver.AnyField();
  const Field* place = taker.FieldLike(given, giver);
  if (place == nullptr) return 0;
  std::string bytes(taker.Below(3) == 0 ? place->whole : "");
  return Deliver(taker.With(*place, bytes += given.whole), out, max_size);
}
