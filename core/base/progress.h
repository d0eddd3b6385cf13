#pragma once

#include <cstddef>
#include <functional>

#include "core/base/status.h"

namespace ferrite {

// The share that one piece of work has of a long job. The default tells nobody.
class ProgressMeter {
 public:
  // Hears how much of the whole job is done, from 0 to 1. Its failure stops the job.
  using Listener = std::function<Status(const char* stage, double fraction)>;

  ProgressMeter() = default;
  // `listener` outlives this meter and its parts.
  explicit ProgressMeter(const Listener* listener) : listener_(listener) {}

  // The piece between two fractions of this one. `stage` is a literal.
  ProgressMeter Part(const char* stage, double from, double to) const {
    ProgressMeter part = *this;
    part.stage_ = stage;
    part.start_ = start_ + (from * width_);
    part.width_ = (to - from) * width_;
    return part;
  }
  // The k-th of `count` equal pieces.
  ProgressMeter Piece(size_t k, size_t count) const {
    return Part(stage_, Ratio(k, count), Ratio(k + 1, count));
  }

  Status Reach(double fraction) const {
    return listener_ == nullptr ? OkStatus() : (*listener_)(stage_, start_ + (fraction * width_));
  }
  Status Reach(size_t done, size_t total) const { return Reach(Ratio(done, total)); }

 private:
  static double Ratio(size_t done, size_t total) {
    return done >= total ? 1 : static_cast<double>(done) / static_cast<double>(total);
  }

  const Listener* listener_ = nullptr;
  const char* stage_ = "";
  double start_ = 0;
  double width_ = 1;
};

}  // namespace ferrite
