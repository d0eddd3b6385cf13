#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace ferrite::conform {

inline constexpr int kOpset = 23;
// In a shape: the size that varies between runs.
inline constexpr int64_t kBatch = -1;

struct Input {
  int32_t dtype = 0;  // 0 for one that is omitted.
  std::vector<int64_t> shape;
  // The elements are drawn from this range, unless `values` lists them.
  double low = 0;
  double high = 0;
  bool constant = false;
  std::vector<double> values;
};

struct Attribute {
  const char* name;
  std::variant<int64_t, float, const char*, std::vector<int64_t>> value;
};

struct OperatorCase {
  const char* op;
  std::vector<Input> inputs;
  std::vector<Attribute> attributes;
  size_t output_count = 1;
};

// Each family of operators, and several forms of those that providers have their own code for.
std::vector<OperatorCase> OperatorCases();

}  // namespace ferrite::conform
