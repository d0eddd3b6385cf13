#include "providers/d3d12/checker.h"

#include <map>
#include <string_view>

#include "providers/gpu/checker.h"

namespace ferrite::d3d12 {
namespace {

constexpr std::string_view kFailed = "the command checker failed";

std::string_view NameOf(State state) {
  constexpr std::string_view kNames[] = {"COMMON",      "UNORDERED_ACCESS", "CONSTANT_BUFFER",
                                         "COPY_SOURCE", "COPY_DEST",        "GENERIC_READ"};
  return kNames[static_cast<int>(state)];
}

Status WrongState(State actual, State needed) {
  return Internal("a transition is missing: a buffer is in the state ", NameOf(actual), ", not ",
                  NameOf(needed));
}

class Checker {
 public:
  Checker(const Script& script, size_t heap_size) : script_(script), heap_size_(heap_size) {}

  Status Run() {
    if (script_.views.size() > heap_size_) return Internal("the views overflow their heap");
    for (; at_ < script_.calls.size(); ++at_) {
      const Status status =
          std::visit([&](const auto& call) { return Check(call); }, script_.calls[at_]);
      if (!status.ok()) return Within(absl::StrCat("call ", at_), status);
    }
    for (auto& [resource, known] : resources_) {
      if (known.state != resource->home()) {
        return Within("at the end", WrongState(known.state, resource->home()));
      }
      FERRITE_TRY(Order(known));
    }
    return OkStatus();
  }

 private:
  struct Known {
    State state;
    std::vector<gpu::Access> unordered;
  };

  Known& Find(const Resource& resource) {
    return resources_.try_emplace(&resource, Known{resource.home()}).first->second;
  }

  static Status Order(Known& known) {
    return gpu::CheckUnordered(std::exchange(known.unordered, {}));
  }

  Status Touch(const gpu::Slice& slice, State needed, bool written) {
    Known& known = Find(ResourceOf(slice));
    const bool reads = needed == State::kConstants || needed == State::kCopySource;
    if (known.state != needed && !(known.state == State::kUpload && reads)) {
      return WrongState(known.state, needed);
    }
    known.unordered.push_back({slice, written, at_});
    return OkStatus();
  }

  Status Check(const Transition& transition) {
    Known& known = Find(*transition.resource);
    if (transition.resource->is_fixed()) return Internal("the buffer's heap fixes its state");
    if (transition.before == transition.after) return Internal("the transition changes nothing");
    if (known.state != transition.before) return WrongState(known.state, transition.before);
    known.state = transition.after;
    return Order(known);
  }

  Status Check(const ViewBarrier&) {
    for (auto& [resource, known] : resources_) {
      if (known.state == State::kUnordered) FERRITE_TRY(Order(known));
    }
    return OkStatus();
  }

  Status Check(const SetHeap&) {
    has_heap_ = true;
    return OkStatus();
  }

  Status Check(const Dispatch& dispatch) {
    const std::vector<bool>& written = dispatch.pipeline->signature().written;
    if (!written.empty() && !has_heap_) return Internal("the list has not set its descriptor heap");
    for (size_t k = 0; k < written.size(); ++k) {
      const size_t slot = dispatch.first_view + k;
      if (slot >= script_.views.size() || script_.views[slot].memory == nullptr) {
        return Internal("slot ", k, " of the descriptor table is empty");
      }
      FERRITE_TRY(Touch(script_.views[slot], State::kUnordered, written[k]));
    }
    return Touch(dispatch.parameters, State::kConstants, false);
  }

  Status Check(const gpu::Copy& copy) {
    FERRITE_TRY(Touch(copy.from, State::kCopySource, false));
    return Touch(copy.to, State::kCopyTarget, true);
  }

  static Status Check(const gpu::Timestamp&) { return OkStatus(); }

  const Script& script_;
  const size_t heap_size_;
  size_t at_ = 0;
  bool has_heap_ = false;
  std::map<const Resource*, Known> resources_;
};

}  // namespace

Status CheckScript(const Script& script, size_t heap_size) {
  return Within(kFailed, Checker(script, heap_size).Run());
}

Status ListChecker::Reset() {
  if (stage_ == Stage::kRunning) return Internal(kFailed, ": a running list was reset");
  stage_ = Stage::kReset;
  return OkStatus();
}

Status ListChecker::Execute() {
  if (stage_ == Stage::kRunning) return Internal(kFailed, ": a running list was submitted again");
  if (stage_ == Stage::kReset) {
    return Internal(kFailed, ": a list was submitted without a recording since its last reset");
  }
  stage_ = Stage::kRunning;
  return OkStatus();
}

void ListChecker::Finished() {
  if (stage_ == Stage::kRunning) stage_ = Stage::kRecorded;
}

}  // namespace ferrite::d3d12
