#include "core/schedule/fused_body.h"

#include <algorithm>
#include <utility>

namespace ferrite::schedule {
namespace {

using kernel::Expr;

Expr Literal(const Tensor& scalar) {
  const kernel::Type type = kernel::ComputeType(scalar.dtype());
  if (IsFloat(scalar.dtype())) return Convert(Expr(scalar.ToDoubles().front()), type);
  return Convert(Expr(scalar.ToInts().front()), type);
}

bool IsPolynomial(const Expr& position) {
  const auto is_plain = [](const Atom& atom) {
    return atom.kind == Atom::Kind::kCounter || atom.kind == Atom::Kind::kSymbol;
  };
  const std::optional<Dim> dim = position.AsDim();
  return dim && std::ranges::all_of(dim->terms(), [&](const Term& term) {
           return std::ranges::all_of(term.factors, is_plain);
         });
}

Expr PackedAddress(const Addressing& addressing, std::span<const Expr> at) {
  std::vector<Expr> rest;
  for (const Expr& position : at) rest.push_back(Convert(position, kernel::Type::kIndex));
  Expr address = Dim(addressing.first);
  for (const auto& [axis, unit, stride] : addressing.digits) {
    address = address + FloorDiv(rest[axis], Expr(Dim(unit))) * Expr(Dim(stride));
    rest[axis] = FloorMod(rest[axis], Expr(Dim(unit)));
  }
  return address;
}

}  // namespace

FusedBody::FusedBody(const Dataflow& flow, const Task& task, const Shape& grid,
                     std::vector<plan::Check>& checks)
    : Body(grid), flow_(flow), root_(task), current_(&task), grid_(grid), checks_(checks) {}

void FusedBody::StoreElement(const std::vector<Expr>& at) {
  const Expr value = root_.element(ops::Index(*this, at));
  std::vector<Expr> position = at;
  for (size_t axis = 0; axis < root_.origin.size(); ++axis) {
    position[axis] = position[axis] + Expr(root_.origin[axis]);
  }
  Store(BufferOf(root_.target), Address(root_.target, position), value);
}

Expr FusedBody::Read(ops::LocalId tensor, std::span<const Expr> at) {
  const TensorId id = (*current_->locals)[tensor.index()];
  const TensorInfo& info = flow_[id];
  const kernel::Type type = kernel::ComputeType(info.type.dtype);
  if (id == accumulated_) return Accumulator(type);
  if (info.empty()) return Convert(Expr(0), type);  // No valid position exists, so this is unused.
  NoteExtents(info.type.shape, at);
  if (!info.stored) return Inline(id, at);
  if (info.constant.defined() && info.constant.element_count() == 1) return Literal(info.constant);
  return Load(BufferOf(id), Address(id, at));
}

Expr FusedBody::Inline(TensorId id, std::span<const Expr> at) {
  const TensorInfo& info = flow_[id];
  std::vector<Expr> position(at.begin(), at.end());
  for (size_t axis = 0; axis < position.size(); ++axis) {
    // The only position on an axis of size 1 is 0, even when a loop or data chose it.
    position[axis] =
        info.type.shape[axis] == 1 ? Expr(Dim()) : Convert(position[axis], kernel::Type::kIndex);
  }
  for (const Computed& earlier : computed_[id]) {
    if (std::ranges::equal(earlier.at, position, &Expr::SameAs) && IsVisible(earlier.value)) {
      return earlier.value;
    }
  }
  const Task* reader = std::exchange(current_, &flow_[info.producer]);
  const auto compute = [&] { return current_->element(ops::Index(*this, position)); };
  Expr value = info.hoisted ? Hoisted(position, compute) : compute();
  current_ = reader;
  computed_[id].push_back({std::move(position), value});
  return value;
}

void FusedBody::Write(ops::LocalId tensor, std::span<const Expr> at, const Expr& value) {
  const TensorId id = (*current_->locals)[tensor.index()];
  Store(BufferOf(id), Address(id, at), Convert(value, kernel::ComputeType(flow_[id].type.dtype)));
}

void FusedBody::Fail(const std::string& message, const Expr& value, const Dim& limit) {
  const std::string where =
      current_->node.valid() ? absl::StrCat(Describe(flow_.graph[current_->node]), ": ") : "";
  Fault(static_cast<int>(checks_.size()), Convert(value, kernel::Type::kI64));
  checks_.push_back({where, message, limit});
}

void FusedBody::NoteExtents(const Shape& shape, std::span<const Expr> at) {
  const auto note = [&](const Dim& extent) {
    if (extent.UpperBound() > INT32_MAX && std::ranges::find(extents_, extent) == extents_.end()) {
      extents_.push_back(extent);
    }
  };
  std::ranges::for_each(shape, note);
  // Any other position may have been divided out of a number that counts all the elements.
  if (!std::ranges::all_of(at, IsPolynomial)) note(ElementCount(shape));
}

int FusedBody::BufferOf(TensorId id) {
  const TensorId home = flow_.HomeOf(id);
  const auto known = std::ranges::find(buffers_, home);
  if (known != buffers_.end()) return static_cast<int>(known - buffers_.begin());
  buffers_.push_back(home);
  const auto lies_there = [&](TensorId written) { return flow_.HomeOf(written) == home; };
  return AddBuffer(flow_[id].type.dtype, std::ranges::any_of(root_.writes, lies_there));
}

Expr FusedBody::Address(TensorId id, std::span<const Expr> at) const {
  if (flow_[id].packed) return PackedAddress(flow_[id].packed->addressing, at);
  // The positions that are Dims are summed first, so that they simplify together.
  const Layout& layout = flow_[id].layout;
  std::vector<Dim> known(at.size());
  std::vector<Expr> computed;
  for (size_t axis = 0; axis < at.size(); ++axis) {
    if (const std::optional<Dim> position = at[axis].AsDim()) {
      known[axis] = *position;
    } else if (layout.strides[axis] != 0) {
      computed.push_back(Convert(at[axis], kernel::Type::kIndex) * Expr(layout.strides[axis]));
    }
  }
  const Expr simplified = layout.Address(known);
  if (computed.empty()) return simplified;
  Expr address = computed.front();
  for (size_t k = 1; k < computed.size(); ++k) address = address + computed[k];
  return address + simplified;
}

StatusOr<FusedKernel> FusedBody::Conclude() {
  const auto fits = [&](const Dim& count) { return flow_.shapes.AtMost(count, INT32_MAX); };
  bool narrow = fits(ElementCount(grid_)) && std::ranges::all_of(extents_, fits);
  for (const TensorId id : buffers_) {
    const TensorInfo& info = flow_[id];
    Dim count = ElementCount(info.type.shape);
    if (info.constant.defined()) {
      const size_t bytes =
          info.packed ? flow_[info.packed->task].claim->inputs[info.packed->input].packed_bytes
                      : info.constant.storage()->size;
      count = static_cast<int64_t>(bytes / ByteSize(info.type.dtype));
    }
    narrow = narrow && fits(count);
  }
  StatusOr<kernel::BuiltKernel> built = Finish(narrow ? 32 : 64);
  if (!built.ok()) {
    return root_.node.valid() ? Within(Describe(flow_.graph[root_.node]), built.status())
                              : built.status();
  }
  return FusedKernel{*std::move(built), std::move(grid_), std::move(buffers_)};
}

}  // namespace ferrite::schedule
