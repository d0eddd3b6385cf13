// The text form: a header line, a line for each buffer, then a line for each instruction.

#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/hash.h"
#include "core/kernel/kernel.h"
#include "core/kernel/operations.h"

namespace ferrite::kernel {
namespace {

constexpr std::string_view kLoopKinds[] = {"serial", "parallel", "reducing"};
constexpr std::string_view kBitsPrefix = "bits:";

// The enumerator below `count` that has this name.
template <typename T, typename F>
std::optional<T> Named(std::string_view word, int count, F name) {
  for (int number = 0; number < count; ++number) {
    if (name(static_cast<T>(number)) == word) return static_cast<T>(number);
  }
  return std::nullopt;
}

// The shortest digits that read back exactly. A NaN is written as its bits, to keep its payload.
template <typename T>
std::string NumberText(Bits bits) {
  const T value = FromBits<T>(bits);
  if (std::isnan(value)) return absl::StrCat(kBitsPrefix, bits);
  char digits[32];
  return {digits, std::to_chars(digits, digits + sizeof(digits), value).ptr};
}

template <typename T>
std::optional<Bits> ParseNumber(std::string_view word) {
  T value{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error != std::errc() || end != word.data() + word.size()) return std::nullopt;
  return ToBits(value);
}

bool HasCombiner(Op op) { return op == Op::kCarry || op == Op::kSubgroupReduce; }

// Empty for the carry of a serial loop.
std::string ImmediateText(const Instruction& in) {
  const auto number = static_cast<uint64_t>(in.immediate);
  if (in.op == Op::kLoop && number < std::size(kLoopKinds)) return std::string(kLoopKinds[number]);
  if (HasCombiner(in.op) && number < kOpCount)
    return std::string(number == 0 ? "" : OpName(static_cast<Op>(number)));
  if (in.op == Op::kConstant) {
    if (in.type == Type::kF32) return NumberText<float>(in.immediate);
    if (in.type == Type::kF64) return NumberText<double>(in.immediate);
    if (in.type == Type::kU64) return absl::StrCat(number);
  }
  return absl::StrCat(in.immediate);
}

std::optional<int64_t> ParseImmediate(const Instruction& in, std::string_view word) {
  if (in.op == Op::kLoop)
    return Named<int64_t>(word, std::size(kLoopKinds), [](int64_t k) { return kLoopKinds[k]; });
  if (HasCombiner(in.op))
    return Named<int64_t>(word, kOpCount, [](int64_t k) { return OpName(static_cast<Op>(k)); });
  if (in.op == Op::kConstant && !absl::ConsumePrefix(&word, kBitsPrefix)) {
    if (in.type == Type::kF32) return ParseNumber<float>(word);
    if (in.type == Type::kF64) return ParseNumber<double>(word);
    if (in.type == Type::kU64) return ParseNumber<uint64_t>(word);
  }
  return ParseNumber<int64_t>(word);
}

using Words = std::vector<std::string_view>;

bool Field(std::string_view word, std::string_view key, int& value) {
  return absl::ConsumePrefix(&word, key) && absl::SimpleAtoi(word, &value);
}

class Parser {
 public:
  StatusOr<Kernel> Run(std::string_view text) {
    absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
    int number = 0;
    for (std::string_view line : absl::StrSplit(text, '\n')) {
      ++number;
      const Words words = absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t\r"),
                                         absl::SkipEmpty());
      if (words.empty()) continue;
      const Status status = !has_header_              ? Header(words)
                            : words[0] == "workgroup" ? Workgroup(words)
                            : words[0] == "buffer"    ? AddBuffer(words)
                                                      : AddInstruction(words);
      FERRITE_TRY(Within(absl::StrCat("line ", number), status));
    }
    if (!has_header_) return Invalid("the text holds no kernel");
    FERRITE_TRY(Verify(kernel_));
    return std::move(kernel_);
  }

 private:
  Status Header(const Words& words) {
    has_header_ = words.size() == 4 && words[0] == "kernel" &&
                  Field(words[1], "grid_rank=", kernel_.grid_rank) &&
                  Field(words[2], "parameters=", kernel_.parameter_count) &&
                  Field(words[3], "index_bits=", kernel_.index_bits);
    return has_header_ ? OkStatus()
                       : Invalid("expected 'kernel grid_rank=N parameters=N index_bits=N'");
  }

  Status Workgroup(const Words& words) {
    const std::pair<std::string_view, int*> fields[] = {{"size=", &kernel_.workgroup_size},
                                                        {"subgroup=", &kernel_.subgroup_size},
                                                        {"rows=", &kernel_.matrix.rows},
                                                        {"columns=", &kernel_.matrix.columns},
                                                        {"depth=", &kernel_.matrix.depth}};
    for (size_t k = 1; k < words.size(); ++k) {
      if (k > std::size(fields) || !Field(words[k], fields[k - 1].first, *fields[k - 1].second))
        return Invalid("expected 'workgroup size=N [subgroup=N [rows=N columns=N depth=N]]'");
    }
    return OkStatus();
  }

  Status AddBuffer(const Words& words) {
    int elements = 0;
    const bool written =
        words.size() == 4 && (words[3] == "written" || Field(words[3], "workgroup=", elements));
    if ((words.size() != 3 && !written) || words[1] != absl::StrCat(kernel_.buffers.size())) {
      return Invalid("expected 'buffer ", kernel_.buffers.size(), " TYPE', and perhaps 'written'");
    }
    const std::optional<DType> dtype =
        DTypeFromOnnx(Named<int64_t>(words[2], 256, OnnxTypeName).value_or(0));
    if (!dtype) return Invalid("unknown element type '", words[2], "'");
    kernel_.buffers.push_back({*dtype, written, elements});
    return OkStatus();
  }

  // [%NAME = TYPE] OPERATION [IMMEDIATE] OPERAND...
  Status AddInstruction(const Words& words) {
    Instruction in;
    size_t at = 0;
    if (words[0].starts_with('%')) {
      if (words.size() < 4 || words[1] != "=")
        return Invalid("expected '", words[0], " = TYPE OPERATION'");
      const std::optional<Type> type = Named<Type>(words[2], kTypeCount, TypeName);
      if (!type) return Invalid("unknown type '", words[2], "'");
      in.type = *type;
      at = 3;
    }
    const std::string_view name = words[at++];
    const std::optional<Op> op = Named<Op>(name, kOpCount, OpName);
    if (!op) return Invalid("unknown operation '", name, "'");
    in.op = *op;
    if (at < words.size() && !words[at].starts_with('%')) {
      const std::optional<int64_t> immediate = ParseImmediate(in, words[at]);
      if (!immediate || !HasImmediate(in.op))
        return Invalid(name, " cannot take '", words[at], "'");
      in.immediate = *immediate;
      ++at;
    } else if (HasImmediate(in.op) && in.op != Op::kCarry) {
      return Invalid(name, " needs an immediate");
    }
    if (std::cmp_not_equal(words.size() - at, OperandCount(in.op)))
      return Invalid(name, " takes ", OperandCount(in.op), " operands");
    for (size_t k = 0; at + k < words.size(); ++k) {
      const auto value = values_.find(words[at + k]);
      if (value == values_.end()) return Invalid("'", words[at + k], "' is not defined");
      in.operands[k] = value->second;
    }
    if (words[0].starts_with('%') &&
        !values_.emplace(words[0], kernel_.instructions.size()).second) {
      return Invalid("'", words[0], "' is defined twice");
    }
    kernel_.instructions.push_back(in);
    return OkStatus();
  }

  Kernel kernel_;
  bool has_header_ = false;
  HashMap<std::string_view, ValueIndex> values_;
};

}  // namespace

std::string ToText(const Kernel& kernel) {
  std::string text =
      absl::StrCat("kernel grid_rank=", kernel.grid_rank, " parameters=", kernel.parameter_count,
                   " index_bits=", kernel.index_bits, "\n");
  if (kernel.workgroup_size != 0) {
    absl::StrAppend(&text, "workgroup size=", kernel.workgroup_size);
    if (kernel.subgroup_size != 0) absl::StrAppend(&text, " subgroup=", kernel.subgroup_size);
    if (const auto& [rows, columns, depth] = kernel.matrix; rows != 0)
      absl::StrAppend(&text, " rows=", rows, " columns=", columns, " depth=", depth);
    text += '\n';
  }
  for (size_t k = 0; k < kernel.buffers.size(); ++k) {
    const Buffer& buffer = kernel.buffers[k];
    absl::StrAppend(&text, "buffer ", k, " ", Name(buffer.dtype));
    if (buffer.workgroup_elements != 0) {
      absl::StrAppend(&text, " workgroup=", buffer.workgroup_elements, "\n");
    } else {
      text += buffer.written ? " written\n" : "\n";
    }
  }
  size_t depth = 0;
  for (size_t at = 0; at < kernel.instructions.size(); ++at) {
    const Instruction& in = kernel.instructions[at];
    if ((in.op == Op::kElse || in.op == Op::kEnd) && depth > 0) --depth;
    text.append(2 * depth, ' ');
    if (in.op == Op::kIf || in.op == Op::kElse || in.op == Op::kLoop) ++depth;
    if (in.type != Type::kVoid) absl::StrAppend(&text, "%", at, " = ", TypeName(in.type), " ");
    text += OpName(in.op);
    if (const std::string immediate = ImmediateText(in); HasImmediate(in.op) && !immediate.empty())
      absl::StrAppend(&text, " ", immediate);
    for (int k = 0; k < OperandCount(in.op); ++k) absl::StrAppend(&text, " %", in.operands[k]);
    text += '\n';
  }
  return text;
}

StatusOr<Kernel> Parse(std::string_view text) { return Parser().Run(text); }

}  // namespace ferrite::kernel
