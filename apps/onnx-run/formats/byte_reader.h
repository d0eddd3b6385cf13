#pragma once

#include <cstdint>
#include <string_view>

namespace onnx_run {

// Reads through bytes that cannot be trusted. Once a read would pass their end, it and all later
// ones give zero or nothing, and ok() is false.
class ByteReader {
 public:
  enum class Order { kLittleEndian, kBigEndian };

  explicit ByteReader(std::string_view bytes, uint64_t start = 0,
                      Order order = Order::kLittleEndian)
      : rest_(bytes), order_(order) {
    Skip(start);
  }

  bool ok() const { return ok_; }
  std::string_view rest() const { return rest_; }

  std::string_view Bytes(uint64_t count) {
    if (count > rest_.size()) {
      ok_ = false;
      rest_ = "";
      return "";
    }
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  void Skip(uint64_t count) { Bytes(count); }

  // An unsigned number of up to eight bytes.
  uint64_t Number(uint64_t width) {
    const std::string_view bytes = Bytes(width);
    uint64_t number = 0;
    for (size_t k = 0; k < bytes.size(); ++k) {
      const size_t at = order_ == Order::kBigEndian ? k : bytes.size() - 1 - k;
      number = (number << 8) | static_cast<uint8_t>(bytes[at]);
    }
    return number;
  }

 private:
  std::string_view rest_;
  Order order_;
  bool ok_ = true;
};

}  // namespace onnx_run
