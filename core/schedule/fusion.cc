#include "core/schedule/fusion.h"

#include <algorithm>

#include "core/base/hash.h"
#include "core/schedule/layouts.h"
#include "core/schedule/probe.h"

namespace ferrite::schedule {
namespace {

using Origin = TensorInfo::Origin;

// Inlining recurses, and an application's threads may have small stacks.
constexpr int kMaxDepth = 24;
constexpr size_t kMaxInstructions = 600;
constexpr size_t kDefaultMaxBindings = 24;
// A tensor that is needed in more places is stored, so that no list of uses grows long.
constexpr size_t kMaxUses = 64;
// About what a load costs, so that computing it again loses nothing.
constexpr size_t kCheapInstructions = 4;
// A row kernel passes over its row for a mean, for a variance and for the result.
constexpr size_t kMaxRowPasses = 3;
// A longer row is worth splitting between threads, unless there are enough rows for them.
constexpr double kMaxLoneRowLength = 1 << 15;
constexpr double kEnoughRows = 8;

// A place in a group's kernel where a tensor's element is needed.
struct Use {
  TaskId root;
  std::vector<Dim> index;  // Over the axes of the root, and unknown positions.
  double count = 0;        // How often it is reached, at the sample sizes.
  int depth = 0;
  bool in_loop = false;
  bool in_branch = false;
  // Inside a definition that is computed once for each row: how many axes pick the row.
  std::optional<size_t> row_axes;
};

// Walks the tasks backwards, so that every use of a tensor is known when its fate is decided.
class Fuser {
 public:
  Fuser(Dataflow& flow, size_t max_bindings)
      : flow_(flow),
        max_bindings_(max_bindings == 0 ? kDefaultMaxBindings : max_bindings),
        groups_(flow.tasks.size()),
        budgets_(flow.tasks.size()),
        uses_(flow.tensors.size()) {}

  std::vector<Group> Run() {
    for (size_t n = flow_.tasks.size(); n-- > 0;) {
      const TaskId id(n);
      const Task& task = flow_[id];
      if (task.kind == Task::Kind::kNative) {
        VisitNative(id);
      } else if (task.kind != Task::Kind::kDefinition) {
        MakeRoot(id);
      } else if (flow_[task.target].origin != Origin::kView) {
        VisitDefinition(id);
      }
    }
    return std::move(groups_);
  }

 private:
  struct Budget {
    size_t instructions = 0;
    size_t bindings = 1;
  };

  void VisitDefinition(TaskId id) {
    const Task& task = flow_[id];
    TensorInfo& tensor = flow_[task.target];
    std::vector<Use> uses = std::move(uses_[task.target.index()]);
    if (!tensor.stored && uses.empty()) return;
    if (tensor.stored || !TryInline(task, uses)) {
      tensor.stored = true;
      MakeRoot(id);
      return;
    }
    for (const Use& use : uses) Join(id, use);
  }

  void MakeRoot(TaskId id) {
    const Task& task = flow_[id];
    groups_[id.index()].exists = true;
    // The reads of launches count every point already, and their grids are not the task's axes.
    Join(id, {id, AxisCounters(task.shape), flow_.SampleCount(task.shape)});
  }

  // Puts a task into the kernel of `use`, whose uses its reads then become.
  void Join(TaskId id, const Use& use) {
    const Task& task = flow_[id];
    Group& group = groups_[use.root.index()];
    Budget& budget = budgets_[use.root.index()];
    if (group.members.empty() || group.members.back() != id) group.members.push_back(id);
    group.has_loop |= task.has_loop;
    budget.instructions += task.cost + task.reads.size();

    HashMap<int, Dim> unknowns;
    const auto unknown = [&](int counter) {
      const auto [entry, is_new] = unknowns.try_emplace(counter);
      if (is_new) entry->second = UnknownPosition(next_unknown_++);
      return entry->second;
    };
    for (const Access& read : task.reads) {
      TensorInfo& operand = flow_[read.tensor];
      if (operand.origin == Origin::kConstant && ElementCount(operand.type.shape) == 1) continue;
      std::vector<Use>& known = uses_[read.tensor.index()];
      const auto in_group = [&](const Use& other) { return other.root == use.root; };
      if (std::ranges::none_of(known, in_group)) ++budget.bindings;
      if (known.size() == kMaxUses) operand.stored = true;
      if (operand.stored) {
        if (known.empty()) known.emplace_back();
        known.back().root = use.root;
        continue;
      }
      AddUse(known, {use.root, Compose(read.index, use.index, unknown), use.count * read.repeats,
                     use.depth + 1, use.in_loop || read.in_loop, use.in_branch || read.in_branch,
                     use.row_axes});
    }
  }

  // Equal positions in one kernel share one computation.
  static void AddUse(std::vector<Use>& known, Use use) {
    for (Use& other : known) {
      if (other.root != use.root || other.index != use.index) continue;
      other.count = std::max(other.count, use.count);
      other.depth = std::max(other.depth, use.depth);
      other.in_loop |= use.in_loop;
      other.in_branch |= use.in_branch;
      if (other.row_axes != use.row_axes) other.row_axes.reset();
      return;
    }
    known.push_back(std::move(use));
  }

  bool TryInline(const Task& task, std::vector<Use>& uses) {
    if (task.reads.empty() && task.cost <= kCheapInstructions) return true;
    if (!FitsOneKernel(task, uses)) return false;

    const double elements = flow_.SampleCount(task.shape);
    double total = 0;
    for (const Use& use : uses) total += use.count;
    if (total > elements) {
      return IsCheapRowPass(task, uses) || (uses.size() == 1 && TryHoist(task, uses.front()));
    }
    // A reduction that another reads in a loop is the first stage of a blocked one.
    if ((task.has_loop || task.has_check) && std::ranges::any_of(uses, &Use::in_loop)) return false;
    return !task.has_loop || std::ranges::all_of(uses, [&](const Use& use) {
      return !use.row_axes || TryLoopOverRows(use.root, *use.row_axes);
    });
  }

  // Makes the group's kernel a grid of rows, each of which runs its own loops.
  bool TryLoopOverRows(TaskId id, size_t row_axes) {
    const Task& root = flow_[id];
    const AxisOrder axes = MovingAxes(flow_[root.target].order, root.shape);
    double rows = 1;
    for (size_t k = 0; k < row_axes; ++k) rows *= flow_.SampleCount({root.shape[axes[k]]});
    if (rows < kEnoughRows && flow_.SampleCount(root.shape) / rows > kMaxLoneRowLength)
      return false;
    std::optional<size_t>& chosen = groups_[id.index()].row_axes;
    if (chosen.value_or(row_axes) != row_axes) return false;
    chosen = row_axes;
    return true;
  }

  bool FitsOneKernel(const Task& task, const std::vector<Use>& uses) const {
    const TaskId root = uses.front().root;
    const Budget& budget = budgets_[root.index()];
    size_t operands = 0;
    for (size_t k = 0; k < task.reads.size(); ++k) {
      operands += k == 0 || task.reads[k].tensor != task.reads[k - 1].tensor ? 1 : 0;
    }
    return std::ranges::all_of(
               uses, [&](const Use& use) { return use.root == root && use.depth < kMaxDepth; }) &&
           budget.instructions + (task.cost + task.reads.size()) * uses.size() <=
               kMaxInstructions &&
           budget.bindings + operands <= max_bindings_;
  }

  // Such as x - mean in a normalisation: each pass over the row would load something anyway.
  bool IsCheapRowPass(const Task& task, const std::vector<Use>& uses) const {
    const double elements = flow_.SampleCount(task.shape);
    if (!groups_[uses.front().root.index()].row_axes || uses.size() > kMaxRowPasses ||
        task.has_loop || task.has_check || task.cost > kCheapInstructions ||
        std::ranges::any_of(uses, [&](const Use& use) { return use.count > elements; })) {
      return false;
    }
    int full_reads = 0;
    for (const Access& read : task.reads) {
      const TensorInfo& operand = flow_[read.tensor];
      if (operand.origin == Origin::kNative) return false;  // Better as its epilogue.
      full_reads += flow_.SampleCount(operand.type.shape) >= elements ? 1 : 0;
    }
    return full_reads <= 1;
  }

  // A tensor with one element for each row of its consumer is computed before the loop over the
  // row.
  bool TryHoist(const Task& task, Use& use) {
    const Task& root = flow_[use.root];
    if (root.kind == Task::Kind::kLaunches || use.in_branch || task.has_check) return false;
    std::vector<int> used;
    for (const Dim& position : use.index) {
      for (const int counter : position.Counters()) used.push_back(counter);
    }
    std::ranges::sort(used);
    used.erase(std::unique(used.begin(), used.end()), used.end());

    const AxisOrder axes = MovingAxes(flow_[root.target].order, root.shape);
    if (used.size() > axes.size() || !std::is_permutation(used.begin(), used.end(), axes.begin())) {
      return false;
    }
    Dim rows = 1;
    for (const int axis : used) rows = rows * root.shape[axis];
    if (rows != ElementCount(task.shape)) return false;
    // Nothing leaves a loop that might not run.
    const auto may_be_empty = [&](int axis) { return root.shape[axis].LowerBound() < 1; };
    if (std::any_of(axes.begin() + std::ssize(used), axes.end(), may_be_empty)) return false;

    if (task.has_loop && !TryLoopOverRows(use.root, used.size())) return false;
    flow_[task.target].hoisted = true;
    use.count = flow_.SampleCount(task.shape);
    use.row_axes = used.size();
    use.in_loop = false;
    return true;
  }

  void VisitNative(TaskId id) {
    groups_[id.index()] = {.exists = true, .members = {id}};
    const std::vector<TensorId>& results = flow_[id].writes;
    if (results.empty() || !results.front().valid()) return;
    TensorInfo& result = flow_[results.front()];
    const std::vector<Use>& uses = uses_[results.front().index()];
    // Delaying a node to its consumer's place must not leave another of its outputs unwritten.
    if (!result.stored && results.size() == 1 && uses.size() == 1 &&
        Streams(result, uses.front())) {
      groups_[uses.front().root.index()].epilogue_of.push_back(id);
    }
    result.stored = true;
  }

  // Whether the root of `use` visits the elements of `result` once each, in the order of memory.
  bool Streams(const TensorInfo& result, const Use& use) const {
    const Task& root = flow_[use.root];
    if (root.kind == Task::Kind::kLaunches || use.in_loop || use.in_branch) return false;
    const Layout walk = Layout::Dense(root.shape, flow_[root.target].order);
    return ElementCount(root.shape) == ElementCount(result.type.shape) &&
           result.layout.Address(use.index) == walk.Address(AxisCounters(root.shape));
  }

  Dataflow& flow_;
  size_t max_bindings_;
  std::vector<Group> groups_;
  std::vector<Budget> budgets_;
  std::vector<std::vector<Use>> uses_;  // By tensor.
  int next_unknown_ = 2 * kFirstUnknownPosition;
};

}  // namespace

std::vector<Group> Fuse(Dataflow& flow, size_t max_bindings) {
  return Fuser(flow, max_bindings).Run();
}

}  // namespace ferrite::schedule
