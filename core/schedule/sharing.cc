#include "core/schedule/sharing.h"

#include <algorithm>

#include "core/base/hash.h"
#include "core/schedule/layouts.h"
#include "core/schedule/probe.h"

namespace ferrite::schedule {
namespace {

// A native node's input.
struct Reader {
  TaskId task;
  int input;
};

// By the stored tensor that each reads.
HashMap<TensorId, std::vector<Reader>> NativeReaders(const Dataflow& flow) {
  HashMap<TensorId, std::vector<Reader>> readers;
  for (size_t n = 0; n < flow.tasks.size(); ++n) {
    for (int k = 0; const TensorId operand : flow.tasks[n].operands) {
      if (operand.valid()) readers[AsStrided(flow, operand)->base].push_back({TaskId(n), k});
      ++k;
    }
  }
  return readers;
}

bool IsServed(const Dataflow& flow, const Reader& reader) {
  const Task& task = flow[reader.task];
  const TensorId operand = task.operands[reader.input];
  const std::optional<StridedView> view = AsStrided(flow, operand);
  return view &&
         Satisfies(view->layout, flow[operand].type.shape, task.claim->inputs[reader.input]);
}

// Whether `fill` copies all of a tensor that could as well be written to where the copy goes.
bool CopiesMovableTensor(const Dataflow& flow, const Task& fill) {
  if (!fill.only_moves || flow.graph[fill.node].op != "Concat") return false;
  const TensorId id = fill.reads.front().tensor;
  const TensorInfo& part = flow[id];
  // Only an epilogue writes a native result through its layout.
  if (part.origin == TensorInfo::Origin::kNative &&
      (!flow[part.producer].claim->takes_epilogue || flow[part.producer].writes.front() != id)) {
    return false;
  }
  return part.stored && part.input < 0 && part.output < 0 && !part.constant.defined() &&
         !part.home.valid() && part.type.shape == fill.shape &&
         fill.reads.front().index == AxisCounters(fill.shape) &&
         MovingAxes(part.order, fill.shape) == MovingAxes(flow[fill.target].order, fill.shape);
}

// `packed`, which addresses `view`, for `table`. Nothing unless one only permutes the other's axes.
std::optional<Addressing> Readdressed(Addressing packed, const Tensor& view, const Tensor& table) {
  if (view.dtype() != table.dtype() || view.offset() != table.offset() ||
      view.element_count() != table.element_count()) {
    return std::nullopt;
  }
  std::erase_if(packed.digits, [&](const auto& digit) { return view.shape()[digit.axis] == 1; });
  for (Addressing::Digit& digit : packed.digits) {
    int axis = 0;
    while (axis < table.rank() && (table.shape()[axis] != view.shape()[digit.axis] ||
                                   table.strides()[axis] != view.strides()[digit.axis])) {
      ++axis;
    }
    if (axis == table.rank()) return std::nullopt;
    digit.axis = axis;
  }
  return packed;
}

}  // namespace

void HouseConcatInputs(Dataflow& flow, std::vector<Group>& groups) {
  auto readers = NativeReaders(flow);
  // Backwards, so that a result has its final place before its parts get theirs.
  for (size_t n = flow.tasks.size(); n-- > 0;) {
    const Task& fill = flow.tasks[n];
    if (!groups[n].epilogue_of.empty() || !CopiesMovableTensor(flow, fill)) continue;
    const TensorId id = fill.reads.front().tensor;
    const Layout& whole = flow[fill.target].layout;
    Layout window = {whole.strides, whole.Address(fill.origin)};
    for (size_t axis = 0; axis < fill.shape.size(); ++axis) {
      if (fill.shape[axis] == 1) window.strides[axis] = 0;
    }
    std::swap(flow[id].layout, window);
    if (std::ranges::all_of(readers[id],
                            [&](const Reader& each) { return IsServed(flow, each); })) {
      flow[id].home = flow.HomeOf(fill.target);
      groups[n].exists = false;
    } else {
      std::swap(flow[id].layout, window);
    }
  }
}

void ReadPackedTables(Dataflow& flow) {
  // Dividing a position is too slow for a tensor that is read whole, so only lookups count.
  HashMap<TensorId, bool> is_table;
  for (const Task& task : flow.tasks) {
    if (task.target.valid() && flow[task.target].origin == TensorInfo::Origin::kView) continue;
    for (const Access& read : task.reads) {
      if (!flow[read.tensor].constant.defined()) continue;
      is_table.try_emplace(read.tensor, true).first->second &= task.has_check;
    }
  }
  HashMap<const Storage*, Reader> packers;
  for (size_t n = 0; n < flow.tasks.size(); ++n) {
    const Task& task = flow.tasks[n];
    for (int k = 0; k < std::ssize(task.operands); ++k) {
      if (!task.operands[k].valid()) continue;
      const ferrite_layout_request& request = task.claim->inputs[k];
      if (request.kind != FERRITE_LAYOUT_PACKED) {
        is_table[AsStrided(flow, task.operands[k])->base] = false;
      } else if (request.digit_count > 0) {
        packers.try_emplace(flow[task.operands[k]].constant.storage().get(), Reader{TaskId(n), k});
      }
    }
  }
  for (const auto& [id, only_looked_up] : is_table) {
    const auto packer = packers.find(flow[id].constant.storage().get());
    if (!only_looked_up || packer == packers.end()) continue;
    const auto [task, input] = packer->second;
    const std::optional<Addressing> addressing =
        Readdressed(plugin::AddressingOf(flow[task].claim->inputs[input]),
                    flow[flow[task].operands[input]].constant, flow[id].constant);
    if (addressing) flow[id].packed = {task, input, *addressing};
  }
}

}  // namespace ferrite::schedule
