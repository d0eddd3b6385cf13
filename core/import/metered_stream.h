#pragma once

#include <cstddef>
#include <cstdint>

#include "core/base/progress.h"
#include "google/protobuf/io/zero_copy_stream.h"

namespace ferrite::importer {

// Reports how much of `size` bytes has been read, and ends early when the meter says to stop.
class MeteredStream : public google::protobuf::io::ZeroCopyInputStream {
 public:
  MeteredStream(ZeroCopyInputStream& inner, size_t size, ProgressMeter meter)
      : inner_(inner), size_(size), meter_(meter) {}

  // Why it ended early, if it did.
  const Status& stopped() const { return stopped_; }

  bool Next(const void** data, int* size) override {
    stopped_.Update(meter_.Reach(static_cast<size_t>(ByteCount()), size_));
    return stopped_.ok() && inner_.Next(data, size);
  }
  void BackUp(int count) override { inner_.BackUp(count); }
  bool Skip(int count) override { return inner_.Skip(count); }
  int64_t ByteCount() const override { return inner_.ByteCount(); }

 private:
  ZeroCopyInputStream& inner_;
  size_t size_;
  ProgressMeter meter_;
  Status stopped_;
};

}  // namespace ferrite::importer
