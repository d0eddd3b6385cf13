#include "core/exec/host/pieces.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "core/exec/host/host_node.h"
#include "core/tensor/strings.h"

namespace ferrite::exec {
namespace {

Tensor Window(const Tensor& host, int axis, int64_t start, int64_t size) {
  std::vector<int64_t> shape = host.shape();
  shape[axis] = size;
  return {host.dtype(), std::move(shape), host.strides(),
          host.offset() + (start * host.strides()[axis]), host.storage()};
}

int64_t Product(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

StatusOr<std::vector<int64_t>> JoinedShape(std::span<const Tensor> pieces, int axis) {
  std::vector<int64_t> shape = pieces.front().shape();
  int64_t total = 0;
  for (const Tensor& piece : pieces) {
    if (piece.rank() > axis) total += shape[axis] = piece.shape()[axis];
    if (piece.dtype() != pieces.front().dtype() || piece.shape() != shape) {
      return Invalid(Describe(pieces.front()), " and ", Describe(piece),
                     " cannot be joined on axis ", axis);
    }
  }
  shape[axis] = total;
  return shape;
}

}  // namespace

StatusOr<Tensor> Pieces::Join(std::span<const Tensor> pieces, int axis, const RunControl& control) {
  if (pieces.size() == 1) return pieces.front();
  FERRITE_ASSIGN(std::vector<int64_t> shape, JoinedShape(pieces, axis));
  const DType dtype = pieces.front().dtype();
  if (dtype == DType::kString) {
    const SharedCodes shared = ShareTable(pieces, /*sorted=*/false);
    FERRITE_ASSIGN(const Tensor codes, Join(shared.codes, axis, control));
    return WithTable(codes, shared.table);
  }
  FERRITE_ASSIGN(const size_t bytes, CheckedByteSize(dtype, shape));
  FERRITE_TRY(CheckBudget(static_cast<double>(bytes), resources_));
  const auto remote =
      std::ranges::find_if(pieces, [&](const Tensor& piece) { return DeviceOf(piece) != nullptr; });
  plugin::Device* device = remote != pieces.end() ? DeviceOf(*remote) : nullptr;
  FERRITE_ASSIGN(const Tensor whole, device != nullptr
                                         ? resources_.NewTensor(*device, dtype, std::move(shape))
                                         : Tensor::Allocate(dtype, std::move(shape)));
  int64_t start = 0;
  for (const Tensor& piece : pieces) {
    const int64_t size = piece.shape()[axis];
    if (device != nullptr) {
      FERRITE_TRY(Copy(*device, piece, 0, whole, start, axis, size, control));
    } else {
      FERRITE_ASSIGN(const Tensor host, OnHost(piece));
      CopyElements(host, Window(whole, axis, start, size));
    }
    start += size;
  }
  return whole;
}

StatusOr<std::vector<Tensor>> Pieces::Cut(const Tensor& whole, int axis,
                                          std::span<const int64_t> sizes,
                                          const RunControl& control) {
  plugin::Device* device = DeviceOf(whole);
  FERRITE_ASSIGN(const Tensor source, device != nullptr ? whole : OnHost(whole));
  std::vector<Tensor> pieces;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    Tensor& piece = pieces.emplace_back(Window(source, axis, start, size));
    if (device != nullptr) {
      FERRITE_ASSIGN(piece, resources_.NewTensor(*device, whole.dtype(), piece.shape()));
      FERRITE_TRY(Copy(*device, source, start, piece, 0, axis, size, control));
    }
    start += size;
  }
  return pieces;
}

plugin::Device* Pieces::DeviceOf(const Tensor& tensor) const {
  for (const auto& device : resources_.options.devices) {
    if (device.get() == tensor.storage()->device && device->info().kernel_language != 0) {
      return device.get();
    }
  }
  return nullptr;
}

Status Pieces::Copy(plugin::Device& device, const Tensor& from, int64_t from_start,
                    const Tensor& to, int64_t to_start, int axis, int64_t size,
                    const RunControl& control) {
  const int64_t rows = Product(std::span(from.shape()).first(axis));
  const int64_t inner = Product(std::span(from.shape()).subspan(axis + 1));
  if (rows * size * inner == 0) return OkStatus();
  const bool is_huge = std::max(from.element_count(), to.element_count()) > INT32_MAX;
  FERRITE_ASSIGN(const LoadedRegion* copier, Copier(device, from.dtype(), is_huge ? 64 : 32));
  const int64_t symbols[] = {rows,
                             size * inner,
                             from_start * inner,
                             from.shape()[axis] * inner,
                             to_start * inner,
                             to.shape()[axis] * inner};
  Value frame[] = {from, to};
  return copier->Run(symbols, frame, std::array{0, 1}, {}, control);
}

StatusOr<const LoadedRegion*> Pieces::Copier(plugin::Device& device, DType dtype, int index_bits) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<LoadedRegion>& copier = copiers_[{&device, dtype, index_bits}];
  if (copier != nullptr) return copier.get();

  ShapeContext shapes;
  const auto symbol = [&] {
    constexpr int64_t kSample = 64;
    return shapes.NewSymbol("", kSample, 0, index_bits == 32 ? INT32_MAX : int64_t{1} << 61);
  };
  const Shape grid = {symbol(), symbol()};
  kernel::Builder builder(grid);
  plan::Region region;
  // Adds the next input, and returns where the point's element is in it.
  const auto address = [&] {
    const Dim start = symbol();
    const Dim stride = symbol();
    region.allocations.push_back({plan::Allocation::Kind::kInput,
                                  static_cast<int>(region.allocations.size()),
                                  grid[0] * stride * static_cast<int64_t>(ByteSize(dtype))});
    return kernel::Expr(start) + (builder.GridIndex(0) * stride) + builder.GridIndex(1);
  };
  const int source = builder.AddBuffer(dtype, false);
  const int target = builder.AddBuffer(dtype, true);
  const kernel::Expr element = builder.Load(source, address());
  builder.Store(target, address(), element);
  FERRITE_ASSIGN(kernel::BuiltKernel built, builder.Finish(index_bits));

  region.arena.first_symbol = shapes.samples().size();
  region.kernels.push_back(std::move(built.kernel));
  const plan::Launch launch = {
      0, grid, std::move(built.parameters), {plan::AllocationId(0), plan::AllocationId(1)}};
  region.steps.push_back({.work = launch, .name = "Copy"});
  FERRITE_ASSIGN(copier, LoadedRegion::Load(plan::WriteRegion(region, 2, shapes.samples()), device,
                                            resources_));
  return copier.get();
}

Tensor WithAxis(const Tensor& tensor, int axis) {
  std::vector<int64_t> shape = tensor.shape();
  std::vector<int64_t> strides = tensor.strides();
  shape.insert(shape.begin() + axis, 1);
  strides.insert(strides.begin() + axis, 0);
  return {tensor.dtype(), std::move(shape), std::move(strides), tensor.offset(), tensor.storage()};
}

Tensor WithoutAxis(const Tensor& tensor, int axis) {
  std::vector<int64_t> shape = tensor.shape();
  std::vector<int64_t> strides = tensor.strides();
  shape.erase(shape.begin() + axis);
  strides.erase(strides.begin() + axis);
  return {tensor.dtype(), std::move(shape), std::move(strides), tensor.offset(), tensor.storage()};
}

}  // namespace ferrite::exec
