#include "core/schedule/memory.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

namespace ferrite::schedule {
namespace {

// A cache line, and a multiple of every device's offset alignment.
constexpr int64_t kAlignment = 256;
constexpr double kLargestBlock = 0x1p50;
// Tight packing takes time for each pair of temporaries that are live together.
constexpr size_t kFewPairs = 1 << 18;
constexpr size_t kPairsPerTemporary = 32;

struct Temporary {
  plan::AllocationId id;
  size_t first_step = 0;
  size_t last_step = 0;
  Dim bytes;
  int64_t sample_bytes = 0;
  int64_t sample_offset = -1;
  std::vector<size_t> rivals;  // Live at the same time.
  int block = -1;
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
  return temporaries;
}

// False when there are too many pairs of them to list.
bool FindRivals(std::vector<Temporary>& temporaries) {
  size_t pairs_left = kFewPairs + kPairsPerTemporary * temporaries.size();
  std::vector<size_t> live;
  for (size_t n = 0; n < temporaries.size(); ++n) {
    std::erase_if(live,
                  [&](size_t k) { return temporaries[k].last_step < temporaries[n].first_step; });
    if (live.size() > pairs_left) return false;
    pairs_left -= live.size();
    temporaries[n].rivals = live;
    for (const size_t k : live) temporaries[k].rivals.push_back(n);
    live.push_back(n);
  }
  return true;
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

void AddBlock(Temporary& temporary, std::vector<int> beneath, plan::ArenaPlan& arena) {
  temporary.block = static_cast<int>(arena.blocks.size());
  arena.blocks.push_back(
      {temporary.bytes, std::move(beneath), temporary.first_step, temporary.last_step});
}

// The largest first, each into the lowest gap among its rivals.
void PackTightly(std::vector<Temporary>& temporaries, plan::ArenaPlan& arena) {
  std::vector<size_t> order(temporaries.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t n) { return temporaries[n].sample_bytes; });
  for (const size_t n : order) temporaries[n].sample_offset = FirstGap(temporaries[n], temporaries);

  // Other sizes keep this stacking, and only the offsets move.
  std::ranges::stable_sort(order, {}, [&](size_t n) { return temporaries[n].sample_offset; });
  for (const size_t n : order) {
    std::vector<int> beneath;
    for (const size_t rival : temporaries[n].rivals) {
      if (temporaries[rival].block >= 0) beneath.push_back(temporaries[rival].block);
    }
    AddBlock(temporaries[n], std::move(beneath), arena);
  }
}

// Needs no rivals. A shelf holds one temporary at a time, and all of its are within a factor of two
// in size.
void PackOnShelves(std::vector<Temporary>& temporaries, plan::ArenaPlan& arena) {
  std::vector<std::vector<size_t>> shelves;
  // For each class of sizes, its shelves by the last step that needs them.
  std::map<uint64_t, std::multimap<size_t, size_t>> classes;
  for (size_t n = 0; n < temporaries.size(); ++n) {
    const Temporary& temporary = temporaries[n];
    auto& busy_until = classes[std::bit_ceil(static_cast<uint64_t>(temporary.sample_bytes))];
    size_t shelf = shelves.size();
    if (!busy_until.empty() && busy_until.begin()->first < temporary.first_step) {
      shelf = busy_until.extract(busy_until.begin()).mapped();
    } else {
      shelves.emplace_back();
    }
    shelves[shelf].push_back(n);
    busy_until.emplace(temporary.last_step, shelf);
  }
  // An empty block lies on all of one shelf, and carries the next.
  std::vector<int> board;
  for (const std::vector<size_t>& shelf : shelves) {
    plan::ArenaPlan::Block next;
    for (const size_t n : shelf) {
      AddBlock(temporaries[n], board, arena);
      next.beneath.push_back(temporaries[n].block);
    }
    board = {static_cast<int>(arena.blocks.size())};
    arena.blocks.push_back(std::move(next));
  }
}

}  // namespace

void PlanMemory(plan::Region& region, const ShapeContext& shapes) {
  std::vector<Temporary> temporaries = FindTemporaries(region, shapes);
  plan::ArenaPlan& arena = region.arena;
  arena.first_symbol = shapes.samples().size();
  if (FindRivals(temporaries)) {
    PackTightly(temporaries, arena);
  } else {
    PackOnShelves(temporaries, arena);
  }
  const bool fixed = std::ranges::all_of(temporaries, &Dim::is_constant, &Temporary::bytes);
  std::vector<int64_t> symbols = shapes.samples();
  arena.Place(symbols);
  for (const Temporary& temporary : temporaries) {
    const size_t symbol = arena.first_symbol + temporary.block;
    region.allocations[temporary.id.index()].offset =
        fixed ? Dim(symbols[symbol]) : Dim::Symbol(static_cast<int>(symbol), 0, INT64_MAX);
  }
}

}  // namespace ferrite::schedule
