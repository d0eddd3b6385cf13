#include "core/schedule/memory.h"

#include <algorithm>
#include <numeric>

namespace ferrite::schedule {
namespace {

// A cache line, and a multiple of every device's offset alignment.
constexpr int64_t kAlignment = 256;
constexpr double kLargestBlock = 0x1p50;

struct Temporary {
  plan::AllocationId id;
  size_t first_step = 0;
  size_t last_step = 0;
  Dim bytes;
  int64_t sample_bytes = 0;
  int64_t sample_offset = -1;
  std::vector<size_t> rivals;  // Live at the same time.
};

// In the order of first use.
std::vector<Temporary> FindTemporaries(const plan::Region& region, const ShapeContext& shapes) {
  std::vector<Temporary> temporaries;
  std::vector<int> number_of(region.allocations.size(), -1);
  for (size_t step = 0; step < region.steps.size(); ++step) {
    plan::ForEachAllocation(region.steps[step], [&](plan::AllocationId id) {
      const plan::Allocation& allocation = region.allocations[id.index()];
      if (allocation.kind != plan::Allocation::Kind::kTemporary) return;
      int& number = number_of[id.index()];
      if (number < 0) {
        number = static_cast<int>(temporaries.size());
        const Dim bytes = CeilDiv(allocation.bytes, kAlignment) * kAlignment;
        const double sample = std::min(static_cast<double>(shapes.Sample(bytes)), kLargestBlock);
        temporaries.push_back({id, step, step, bytes, static_cast<int64_t>(sample)});
      }
      temporaries[number].last_step = step;
    });
  }
  std::vector<size_t> live;
  for (size_t n = 0; n < temporaries.size(); ++n) {
    std::erase_if(live,
                  [&](size_t k) { return temporaries[k].last_step < temporaries[n].first_step; });
    temporaries[n].rivals = live;
    for (const size_t k : live) temporaries[k].rivals.push_back(n);
    live.push_back(n);
  }
  return temporaries;
}

// The lowest offset that is clear of the rivals placed so far.
int64_t FirstGap(const Temporary& temporary, const std::vector<Temporary>& all) {
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const size_t rival : temporary.rivals) {
    const Temporary& other = all[rival];
    if (other.sample_offset >= 0) taken.emplace_back(other.sample_offset, other.sample_bytes);
  }
  std::ranges::sort(taken);
  int64_t offset = 0;
  for (const auto& [start, bytes] : taken) {
    if (offset + temporary.sample_bytes <= start) break;
    offset = std::max(offset, start + bytes);
  }
  return offset;
}

}  // namespace

void PlanMemory(plan::Region& region, const ShapeContext& shapes) {
  std::vector<Temporary> temporaries = FindTemporaries(region, shapes);
  std::vector<size_t> order(temporaries.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t n) { return temporaries[n].sample_bytes; });
  for (const size_t n : order) temporaries[n].sample_offset = FirstGap(temporaries[n], temporaries);

  // Other sizes keep this stacking, and only the offsets move.
  std::ranges::stable_sort(order, {}, [&](size_t n) { return temporaries[n].sample_offset; });
  plan::ArenaPlan& arena = region.arena;
  arena.first_symbol = shapes.samples().size();
  const bool fixed = std::ranges::all_of(temporaries, &Dim::is_constant, &Temporary::bytes);
  std::vector<int> block_of(temporaries.size(), -1);
  for (const size_t n : order) {
    block_of[n] = static_cast<int>(arena.blocks.size());
    plan::ArenaPlan::Block block{
        temporaries[n].bytes, {}, temporaries[n].first_step, temporaries[n].last_step};
    for (const size_t rival : temporaries[n].rivals) {
      if (block_of[rival] >= 0) block.beneath.push_back(block_of[rival]);
    }
    arena.blocks.push_back(std::move(block));
  }
  std::vector<int64_t> symbols = shapes.samples();
  arena.Place(symbols);
  for (size_t n = 0; n < temporaries.size(); ++n) {
    const size_t symbol = arena.first_symbol + block_of[n];
    region.allocations[temporaries[n].id.index()].offset =
        fixed ? Dim(symbols[symbol]) : Dim::Symbol(static_cast<int>(symbol), 0, INT64_MAX);
  }
}

}  // namespace ferrite::schedule
