#include "providers/gpu/kernels/writer.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "core/kernel/math.h"
#include "providers/gpu/kernels/survey.h"

namespace ferrite::gpu {
namespace {

using kernel::Op;
using kernel::Type;

// The most values that one invocation reads from its team between two barriers.
constexpr int kMaxExchange = 16;
constexpr int32_t kHighestInt = std::numeric_limits<int32_t>::max();

bool IsWide(Type type) { return type != Type::kF32 && type != Type::kI32 && type != Type::kU32; }

// Maps a float's bits to an integer of the same order, and back.
Expr FlipNegative(const Expr& bits) { return bits ^ ((bits >> 31) & kHighestInt); }

}  // namespace

Dim CountOf(const abi::Size& size) {
  return size.slot() < 0 ? Dim(size.value()) : Dim::Symbol(size.slot(), 0, INT64_MAX);
}

Dim NumberOf(const abi::Size& size) {
  return size.slot() < 0 ? Dim(size.value()) : Dim::Symbol(size.slot(), -INT64_MAX, INT64_MAX);
}

Range RangeOf(const abi::Binding& binding) {
  return {binding.buffer(), CountOf(binding.offset()), CountOf(binding.bytes())};
}

std::vector<Expr> ParametersOf(const abi::Launch& launch) {
  std::vector<Expr> parameters;
  for (const abi::Size* size : *launch.parameters()) parameters.emplace_back(NumberOf(*size));
  return parameters;
}

std::vector<Dim> Unflatten(Dim flat, const Shape& box) {
  std::vector<Dim> position(box.size());
  const auto outermost = std::ranges::find_if(box, [](const Dim& size) { return size != 1; });
  for (auto axis = std::ssize(box); axis-- > outermost - box.begin();) {
    position[axis] = axis == outermost - box.begin() ? flat : flat % box[axis];
    flat = flat / box[axis];
  }
  return position;
}

int PowerOfTwoFor(int64_t count, int limit) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(count, 1, limit)));
}

Values Zeros(int count) { return Values(count, Convert(Expr(0), Type::kF32)); }

Expr Pick(std::span<const Expr> values, const Expr& row, int column, int width) {
  Expr picked = values[column];
  for (int other = 1; other < std::ssize(values) / width; ++other)
    picked = Select(row == other, values[other * width + column], picked);
  return picked;
}

Expr Base(const Dim& index) { return Convert(Convert(Expr(index), Type::kI32), Type::kIndex); }

DispatchWriter::DispatchWriter(const Capabilities& device, const Shape& groups, int size)
    : Builder(groups),
      device_(device),
      groups_(groups),
      size_(size),
      subgroup_size_(
          device.subgroup_size > 0 && size % device.subgroup_size == 0 ? device.subgroup_size : 0) {
  SetWorkgroup(size, subgroup_size_, device.matrix.value_or(MatrixShape()));
}

int DispatchWriter::Bind(DType dtype, bool written, Range range) {
  ranges_.push_back(std::move(range));
  return AddBuffer(dtype, written);
}

std::vector<int> DispatchWriter::Bind(const kernel::Kernel& kernel, const abi::Launch& launch) {
  std::vector<int> numbers;
  for (const abi::Binding* binding : *launch.bindings()) {
    const kernel::Buffer& buffer = kernel.buffers[numbers.size()];
    numbers.push_back(Bind(buffer.dtype, buffer.written, RangeOf(*binding)));
  }
  return numbers;
}

void DispatchWriter::ForEachShared(const Dim& count, const std::function<void(const Dim&)>& body) {
  For(CeilDiv(count, size_), [&](const Expr& round) {
    const Dim item = *round.AsDim() * size_ + Local();
    If(Expr(item) < count, [&] { body(item); });
  });
}

Expr DispatchWriter::ReduceTeams(Op combine, const Expr& value, Teams teams) {
  Expr total = value;
  Teams rest = teams;
  if (subgroup_size_ > 0 && teams.stride == 1 && teams.size % subgroup_size_ == 0 &&
      !IsWide(value.type())) {
    total = ReduceSubgroup(combine, total);
    rest = {teams.size / subgroup_size_, subgroup_size_};
  }
  while (rest.size > 1) {
    const int part = std::min(rest.size, kMaxExchange);
    total = Exchange(combine, total, {part, rest.stride});
    rest = {rest.size / part, rest.stride * part};
  }
  return total;
}

Expr DispatchWriter::ReduceSubgroup(Op combine, const Expr& value) {
  if (value.type() != Type::kF32 || combine == Op::kAdd || combine == Op::kMul)
    return SubgroupReduce(combine, value);
  // A device's own float minimum and maximum drop NaNs. As integers, these two NaNs win instead.
  const Expr winner = Convert(combine == Op::kMax ? kHighestInt : -kHighestInt, Type::kI32);
  const Expr key = Select(IsNan(value), winner, FlipNegative(Bitcast(value, Type::kI32)));
  return Bitcast(FlipNegative(SubgroupReduce(combine, key)), Type::kF32);
}

Expr DispatchWriter::Exchange(Op combine, const Expr& value, Teams teams) {
  if (exchange_buffer_ < 0) exchange_buffer_ = AddWorkgroupBuffer(DType::kUint32, 2 * size_);
  const Type type = value.type();
  const auto cast = [](const Expr& x, Type to) {
    return IsFloat(x.type()) || IsFloat(to) ? Bitcast(x, to) : Convert(x, to);
  };
  const Expr bits = cast(value, IsWide(type) ? Type::kU64 : Type::kU32);
  Store(exchange_buffer_, Local(), Convert(bits, Type::kU32));
  if (IsWide(type)) Store(exchange_buffer_, Local() + size_, Convert(bits >> 32, Type::kU32));
  Barrier();
  const int span = teams.size * teams.stride;
  const Dim first = Local() / span * span + Local() % teams.stride;
  Expr total;
  for (int member = 0; member < teams.size; ++member) {
    const Dim at = first + Dim(member) * teams.stride;
    Expr word = Load(exchange_buffer_, at);
    if (IsWide(type)) {
      word = Convert(word, Type::kU64) | Convert(Load(exchange_buffer_, at + size_), Type::kU64)
                                             << 32;
    }
    total = member == 0 ? cast(word, type) : Combine(combine, total, cast(word, type));
  }
  Barrier();
  return total;
}

StatusOr<Dispatch> DispatchWriter::Conclude(int index_bits) {
  FERRITE_ASSIGN(kernel::BuiltKernel built, Finish(index_bits));
  Dispatch dispatch{.kernel = std::move(built.kernel), .groups = groups_, .ranges = ranges_};
  int64_t bytes = 0;
  for (const kernel::Buffer& buffer : dispatch.kernel.buffers)
    bytes += buffer.workgroup_elements * static_cast<int64_t>(ByteSize(buffer.dtype));
  if (size_ > device_.max_workgroup_size || bytes > device_.max_workgroup_bytes) {
    return Internal("a workgroup of ", size_, " invocations and ", bytes,
                    " bytes exceeds the device's limits");
  }
  for (const kernel::Parameter& parameter : built.parameters)
    dispatch.parameters.push_back(parameter.size);
  dispatch.work_per_group = Survey(dispatch.kernel, dispatch.parameters).Work() * size_;
  return dispatch;
}

}  // namespace ferrite::gpu
