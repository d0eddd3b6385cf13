#include "providers/d3d12/script.h"

#include <algorithm>

#include "core/base/hash.h"

namespace ferrite::d3d12 {
namespace {

constexpr int64_t kMostSpareBytes = int64_t{16} << 20;

class Translator {
 public:
  Translator(const gpu::Commands& commands, const Spares& spares)
      : commands_(commands), spares_(spares) {}

  Script Run() && {
    for (const gpu::Command& command : commands_.list) {
      std::visit([&](const auto& each) { Add(each); }, command);
    }
    for (const Use& use : uses_)
      body_.emplace_back(Transition{use.resource, use.state, State::kCommon});
    if (!script_.views.empty()) script_.calls.emplace_back(SetHeap{});
    script_.calls.insert(script_.calls.end(), body_.begin(), body_.end());
    return std::move(script_);
  }

 private:
  struct Use {
    Resource* resource;
    State state;
    size_t barriers;  // How many had passed at its last use.
  };

  // A resource leaves its home at the start of the list, where that stalls nothing.
  void Need(const gpu::Slice& slice, State state) {
    Resource& resource = ResourceOf(slice);
    if (resource.is_fixed()) return;
    const auto [position, is_new] = positions_.try_emplace(&resource, uses_.size());
    if (is_new) {
      uses_.push_back({&resource, state, barriers_});
      script_.calls.emplace_back(Transition{&resource, State::kCommon, state});
    }
    Use& use = uses_[position->second];
    // Only a transition orders one copy after another.
    if (state == State::kCopyTarget && use.state == state && use.barriers != barriers_) {
      Move(use, State::kCopySource);
    }
    Move(use, state);
    use.barriers = barriers_;
  }

  void Move(Use& use, State state) {
    if (use.state == state) return;
    body_.emplace_back(Transition{use.resource, std::exchange(use.state, state), state});
  }

  void Add(const gpu::Launch& launch) {
    const std::span<const gpu::Slice> bindings = commands_.BindingsOf(launch);
    const gpu::Slice parameters = commands_.parameters.Part(
        launch.parameter_offset, launch.pipeline->signature().parameter_bytes);
    for (const gpu::Slice& binding : bindings) Need(binding, State::kUnordered);
    Need(parameters, State::kConstants);
    // The launches of a split grid, and those of a repeat, often have the same table.
    std::vector<gpu::Slice>& views = script_.views;
    if (views.size() < bindings.size() ||
        !std::ranges::equal(std::span(views).last(bindings.size()), bindings)) {
      views.insert(views.end(), bindings.begin(), bindings.end());
    }
    body_.emplace_back(
        Dispatch{launch.pipeline, views.size() - bindings.size(), parameters, launch.groups});
    has_unordered_dispatch_ = true;
  }

  void Add(const gpu::Copy& copy) {
    if (copy.from.memory != copy.to.memory) return CopyBetween(copy.from, copy.to);
    for (int64_t done = 0; done < copy.to.bytes; done += spares_.bounce.bytes) {
      const gpu::Slice bounce =
          spares_.bounce.Part(0, std::min(spares_.bounce.bytes, copy.to.bytes - done));
      CopyBetween(copy.from.Part(done, bounce.bytes), bounce);
      CopyBetween(bounce, copy.to.Part(done, bounce.bytes));
    }
  }

  void Add(const gpu::Clear& clear) {
    for (int64_t done = 0; done < clear.words.bytes; done += spares_.zeros.bytes) {
      const int64_t bytes = std::min(spares_.zeros.bytes, clear.words.bytes - done);
      CopyBetween(spares_.zeros.Part(0, bytes), clear.words.Part(done, bytes));
    }
  }

  void Add(const gpu::Barrier&) {
    ++barriers_;
    if (std::exchange(has_unordered_dispatch_, false)) body_.emplace_back(ViewBarrier{});
  }

  void Add(const gpu::Timestamp& timestamp) { body_.emplace_back(timestamp); }

  void CopyBetween(const gpu::Slice& from, const gpu::Slice& to) {
    Need(from, State::kCopySource);
    Need(to, State::kCopyTarget);
    body_.emplace_back(gpu::Copy{from, to});
  }

  const gpu::Commands& commands_;
  const Spares& spares_;
  Script script_;  // Its calls are those that come before the body.
  std::vector<Call> body_;
  std::vector<Use> uses_;
  HashMap<const Resource*, size_t> positions_;  // In uses_.
  size_t barriers_ = 0;
  bool has_unordered_dispatch_ = false;
};

}  // namespace

SpareSizes SparesFor(const gpu::Commands& commands) {
  SpareSizes sizes;
  const auto raise = [](int64_t& size, int64_t bytes) {
    size = std::max(size, std::min(bytes, kMostSpareBytes));
  };
  for (const gpu::Command& command : commands.list) {
    if (const auto* clear = std::get_if<gpu::Clear>(&command))
      raise(sizes.zeros, clear->words.bytes);
    const auto* copy = std::get_if<gpu::Copy>(&command);
    if (copy != nullptr && copy->from.memory == copy->to.memory)
      raise(sizes.bounce, copy->to.bytes);
  }
  return sizes;
}

Script Translate(const gpu::Commands& commands, const Spares& spares) {
  return Translator(commands, spares).Run();
}

}  // namespace ferrite::d3d12
