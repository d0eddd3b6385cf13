// Maps a plain kernel onto workgroups. Each point gets a team of invocations, usually of one.

#include <algorithm>
#include <utility>

#include "core/kernel/inliner.h"
#include "core/kernel/operations.h"
#include "providers/gpu/kernels/survey.h"
#include "providers/gpu/kernels/tuning.h"
#include "providers/gpu/kernels/writer.h"

namespace ferrite::gpu {
namespace {

using kernel::Instruction;
using kernel::kNoValue;
using kernel::LoopKind;
using kernel::Op;
using kernel::Type;
using kernel::ValueIndex;

// A shorter loop is not worth sharing.
constexpr int64_t kMinSharedCount = 16;
// Neighbouring invocations that one memory transaction serves.
constexpr int64_t kCoalesced = 32;
// A team must shorten a point's work by at least this factor.
constexpr int64_t kMinGain = 3;

struct Plan {
  int size = 1;  // Of the workgroup.
  Teams teams;
  std::vector<bool> shared;  // By instruction: the loops that a team deals out among its members.
  ValueIndex tail = 0;       // Follows the last of them. The first member goes on from here alone.
};

// Nothing orders the accesses of a team's members to a buffer. So either the team only reads, and
// leaves the writing to the tail, or no access depends on another.
bool AccessesAreSafe(const kernel::Kernel& kernel, ValueIndex tail) {
  const auto writes = [](const Instruction& in) { return IsAccess(in.op) && HasEffect(in.op); };
  if (std::ranges::none_of(std::span(kernel.instructions).first(tail), writes)) return true;
  std::vector<int> stores(kernel.buffers.size());
  return std::ranges::none_of(kernel.instructions, [&](const Instruction& in) {
    if (!IsAccess(in.op) || !kernel.buffers[in.immediate].written) return false;
    return in.op != Op::kStore || ++stores[in.immediate] > 1;
  });
}

bool IsUnordered(const Instruction& in) {
  return in.op == Op::kLoop && static_cast<LoopKind>(in.immediate) != LoopKind::kSerial;
}

// Picks at most one loop on each path through the nests: the outermost that is contiguous, or else
// the longest. A collective follows it, so the whole workgroup must run the loops around it alike.
std::vector<bool> ChooseSharedLoops(const std::vector<Instruction>& code, const Survey& survey) {
  std::vector<ValueIndex> candidates;
  for (ValueIndex at = 0; at < std::ssize(code); ++at) {
    if (!IsUnordered(code[at]) || survey.Count(at).constant() < kMinSharedCount) continue;
    ValueIndex outer = survey.Parent(at);
    while (outer != kNoValue && IsUnordered(code[outer]) &&
           survey.IsUniform(code[outer].operands[0])) {
      outer = survey.Parent(outer);
    }
    if (outer == kNoValue) candidates.push_back(at);
  }
  std::ranges::stable_sort(candidates, std::greater(), [&](ValueIndex loop) {
    return survey.IsContiguous(loop) ? INT64_MAX : survey.Count(loop).constant();
  });
  std::vector<bool> shared(code.size());
  for (const ValueIndex loop : candidates) {
    shared[loop] = std::ranges::none_of(candidates, [&](ValueIndex other) {
      return shared[other] && (survey.IsInside(loop, other) || survey.IsInside(other, loop));
    });
  }
  return shared;
}

Plan ChoosePlan(const Capabilities& device, const kernel::Kernel& kernel,
                const abi::Launch& launch) {
  const Tuning& tuning = TuningFor(device);
  const int size = WorkgroupSize(device);
  Dim all_points = 1;
  for (const abi::Size* axis : *launch.grid()) all_points = all_points * axis->value();
  const int64_t points = std::max<int64_t>(all_points.constant(), 1);
  Plan alone{.size = size, .shared = std::vector<bool>(kernel.instructions.size())};

  std::vector<Dim> typical;
  for (const abi::Size* parameter : *launch.parameters()) typical.emplace_back(parameter->value());
  const Survey survey(kernel, typical);
  Plan plan{.size = size, .shared = ChooseSharedLoops(kernel.instructions, survey)};
  int64_t longest = 0;
  bool contiguous = false;
  for (ValueIndex at = 0; at < std::ssize(plan.shared); ++at) {
    if (plan.shared[at]) plan.tail = at + 1;
    if (!plan.shared[at] || survey.Count(at).constant() <= longest) continue;
    longest = survey.Count(at).constant();
    contiguous = survey.IsContiguous(at);
  }
  while (plan.tail < std::ssize(plan.shared) && survey.Parent(plan.tail) != kNoValue) ++plan.tail;
  if (!AccessesAreSafe(kernel, plan.tail)) return alone;

  // Enough members to fill the device, to keep loops short, and to read a row in whole
  // transactions.
  int64_t members =
      std::max(tuning.busy_invocations / points, survey.Work().constant() / tuning.long_invocation);
  if (contiguous && tuning.coalesces) members = std::max({members, kCoalesced, longest / 16});
  // Without a contiguous loop it is neighbouring points that share transactions.
  const int side_by_side = contiguous ? 1 : PowerOfTwoFor(points, kCoalesced / 4);
  plan.teams.size = PowerOfTwoFor(std::min(members, longest / 2), size / side_by_side);
  plan.teams.stride = contiguous ? 1 : size / plan.teams.size;
  const Dim work =
      survey.Work([&](ValueIndex loop) { return plan.shared[loop] ? plan.teams.size : 1; });
  return work.constant() <= survey.Work().constant() / kMinGain ? plan : alone;
}

// Every member of a team runs what lies outside the shared loops, and the first one stores.
class TeamInliner final : public kernel::Inliner {
 public:
  TeamInliner(DispatchWriter& out, const kernel::Kernel& kernel, const abi::Launch& launch,
              const Plan& plan, Expr active)
      : Inliner(out, kernel, ParametersOf(launch), out.Bind(kernel, launch)),
        out_(out),
        kernel_(kernel),
        plan_(plan),
        member_(out.Local() / plan.teams.stride % plan.teams.size),
        active_(std::move(active)),
        may_store_(active_ && member_ == 0) {}

  void WritePoint(std::span<const Expr> position) {
    MoveTo(position);
    WriteRange(0, plan_.tail);
    // The tail may overwrite what the others are still reading.
    const auto reads_written = [&](const Instruction& in) {
      return in.op == Op::kLoad && kernel_.buffers[in.immediate].written;
    };
    if (std::ranges::any_of(std::span(kernel_.instructions).first(plan_.tail), reads_written))
      out_.Barrier();
    out_.If(std::exchange(may_store_, true), [&] { WriteRange(plan_.tail); });
  }

 private:
  Values Loop(ValueIndex head, const Expr& count, const Values& initial,
              const Body& body) override {
    if (!plan_.shared[head]) return Inliner::Loop(head, count, initial, body);
    const auto combiner = [&](size_t k) {
      return static_cast<Op>(kernel_.instructions[head + 1 + k].immediate);
    };
    Values totals;
    for (size_t k = 0; k < initial.size(); ++k)
      totals.push_back(Identity(combiner(k), initial[k].type()));
    const int members = plan_.teams.size;
    const Expr leads = std::exchange(may_store_, active_);
    totals = out_.Fold(Max(count - member_ + (members - 1), 0) / members, totals,
                       [&](const Expr& round, const Values& state) {
                         return body(round * members + member_, state);
                       });
    may_store_ = leads;
    for (size_t k = 0; k < totals.size(); ++k) {
      const Type type = initial[k].type();
      const Type carrier = type == Type::kIndex && kernel_.index_bits == 32 ? Type::kI32 : type;
      const Expr total = out_.ReduceTeams(combiner(k), Convert(totals[k], carrier), plan_.teams);
      totals[k] = Combine(combiner(k), initial[k], Convert(total, type));
    }
    return totals;
  }

  void Store(int buffer, const Expr& index, const Expr& value) override {
    out_.If(may_store_, [&] { out_.Store(buffer, index, value); });
  }

  DispatchWriter& out_;
  const kernel::Kernel& kernel_;
  const Plan& plan_;
  Expr member_;
  Expr active_;
  Expr may_store_;
};

}  // namespace

StatusOr<Dispatch> Spread(const Capabilities& device, const kernel::Kernel& kernel,
                          const abi::Launch& launch) {
  const Plan plan = ChoosePlan(device, kernel, launch);
  Shape grid;
  for (const abi::Size* axis : *launch.grid()) grid.push_back(CountOf(*axis));
  const Dim points = ElementCount(grid);
  const int teams = plan.size / plan.teams.size;
  DispatchWriter out(device, {CeilDiv(points, teams)}, plan.size);

  const Dim first = out.Group(0) * teams;
  const Dim team = plan.teams.stride == 1 ? out.Local() / plan.teams.size : out.Local() % teams;
  // In this form nothing overflows when the points nearly fill the index type.
  const Expr active = teams == 1 ? Expr(true) : Expr(team) < points - first;
  const auto position = [&](const Dim& point) {
    const std::vector<Dim> axes = Unflatten(point, grid);
    return std::vector<Expr>(axes.begin(), axes.end());
  };
  if (plan.teams.size == 1) {
    kernel::Inliner inliner(out, kernel, ParametersOf(launch), out.Bind(kernel, launch));
    out.If(active, [&] { inliner.Write(position(first + team)); });
  } else {
    // Spare teams must reach the collectives too, so they repeat the last point without storing.
    const Dim point = teams == 1 ? first : first + Min(team, Max(points - first - 1, 0));
    TeamInliner(out, kernel, launch, plan, active).WritePoint(position(point));
  }
  return out.Conclude(kernel.index_bits);
}

}  // namespace ferrite::gpu
