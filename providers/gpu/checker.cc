#include "providers/gpu/checker.h"

#include <algorithm>
#include <functional>
#include <string_view>

namespace ferrite::gpu {
namespace {

constexpr int64_t kMaxParameterBytes = 16384;

Status AtMost(std::string_view what, int64_t value, int64_t limit) {
  return value <= limit ? OkStatus()
                        : Internal(what, " is ", value, ", above the limit of ", limit);
}

Status Aligned(std::string_view what, int64_t value, int64_t unit) {
  return value % unit == 0 ? OkStatus() : Internal(what, " ", value, " is no multiple of ", unit);
}

class Checker {
 public:
  Checker(const Capabilities& device, const Commands& commands)
      : device_(device), commands_(commands) {}

  Status Run() {
    for (; at_ < commands_.list.size(); ++at_) {
      const Status status =
          std::visit([&](const auto& command) { return Check(command); }, commands_.list[at_]);
      if (!status.ok()) return Within(absl::StrCat("command ", at_), status);
    }
    const Barrier* last = at_ > 0 ? std::get_if<Barrier>(&commands_.list.back()) : nullptr;
    if (last != nullptr && last->to_host) return OkStatus();
    return Internal("the commands do not end with a barrier to the host");
  }

 private:
  Status Touch(const Slice& slice, bool written) {
    if (slice.memory == nullptr || slice.offset < 0 || slice.bytes <= 0 ||
        slice.offset + slice.bytes > slice.memory->size()) {
      return Internal("the range of ", slice.bytes, " bytes at ", slice.offset,
                      " is empty or outside its memory");
    }
    accesses_.push_back({slice, written, at_});
    return OkStatus();
  }

  Status Check(const Launch& launch) {
    const Signature& signature = launch.pipeline->signature();
    FERRITE_TRY(AtMost("the binding count", std::ssize(signature.written), device_.max_bindings));
    FERRITE_TRY(AtMost("the workgroup size", signature.workgroup_size, device_.max_workgroup_size));
    FERRITE_TRY(AtMost("workgroup memory", signature.workgroup_bytes, device_.max_workgroup_bytes));
    for (const int64_t groups : launch.groups) {
      if (groups < 1) return Internal("the grid is empty");
      FERRITE_TRY(AtMost("the group count", groups, device_.max_groups));
    }

    const Slice parameters =
        commands_.parameters.Part(launch.parameter_offset, signature.parameter_bytes);
    FERRITE_TRY(AtMost("the size of the parameters", parameters.bytes, kMaxParameterBytes));
    FERRITE_TRY(AtMost("the end of the parameters", launch.parameter_offset + parameters.bytes,
                       commands_.parameters.bytes));
    FERRITE_TRY(Aligned("the parameters' offset", parameters.offset, kAlignment));
    FERRITE_TRY(Touch(parameters, false));

    if (launch.first_binding + signature.written.size() > commands_.bindings.size()) {
      return Internal("a binding is missing");
    }
    const std::span<const Slice> bindings = commands_.BindingsOf(launch);
    for (size_t k = 0; k < bindings.size(); ++k) {
      FERRITE_TRY(AtMost("a binding's size", bindings[k].bytes, device_.max_binding_bytes));
      FERRITE_TRY(Aligned("a binding's offset", bindings[k].offset, device_.binding_alignment));
      FERRITE_TRY(Aligned("a binding's size", bindings[k].bytes, 4));
      FERRITE_TRY(Touch(bindings[k], signature.written[k]));
    }
    return OkStatus();
  }

  Status Check(const Copy& copy) {
    if (copy.from.bytes != copy.to.bytes) return Internal("the sides of a copy differ in size");
    if (copy.from.memory == copy.to.memory &&
        std::abs(copy.from.offset - copy.to.offset) < copy.to.bytes) {
      return Internal("the sides of a copy overlap");
    }
    FERRITE_TRY(Touch(copy.from, false));
    return Touch(copy.to, true);
  }

  Status Check(const Clear& clear) {
    FERRITE_TRY(Aligned("a cleared offset", clear.words.offset, 4));
    FERRITE_TRY(Aligned("a cleared size", clear.words.bytes, 4));
    return Touch(clear.words, true);
  }

  static Status Check(const Timestamp&) { return OkStatus(); }

  Status Check(const Barrier&) { return CheckUnordered(std::exchange(accesses_, {})); }

  const Capabilities& device_;
  const Commands& commands_;
  size_t at_ = 0;
  std::vector<Access> accesses_;
};

}  // namespace

Status CheckUnordered(std::vector<Access> accesses) {
  std::ranges::sort(accesses, [](const Access& a, const Access& b) {
    return a.slice.memory != b.slice.memory ? std::less()(a.slice.memory, b.slice.memory)
                                            : a.slice.offset < b.slice.offset;
  });
  std::vector<Access> open;
  for (const Access& access : accesses) {
    std::erase_if(open, [&](const Access& earlier) {
      return earlier.slice.memory != access.slice.memory ||
             earlier.slice.offset + earlier.slice.bytes <= access.slice.offset;
    });
    for (const Access& other : open) {
      if (other.command == access.command || !(other.written || access.written)) continue;
      return Internal("a barrier is missing between commands ",
                      std::min(other.command, access.command), " and ",
                      std::max(other.command, access.command), ", which both touch byte ",
                      access.slice.offset);
    }
    open.push_back(access);
  }
  return OkStatus();
}

Status CheckCommands(const Capabilities& device, const Commands& commands) {
  return Within("the command checker failed", Checker(device, commands).Run());
}

}  // namespace ferrite::gpu
