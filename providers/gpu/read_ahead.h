#pragma once

#include <memory>
#include <vector>

#include "providers/gpu/program.h"

namespace ferrite::gpu {

// Copies a run's results to the host straight after it, if the host downloaded the same buffers
// last time. Downloading them then takes no further round trip.
class ReadAhead {
 public:
  explicit ReadAhead(const Program& program);

  // Precedes the run's first submission, which outdates the copies that the host has. `handles`
  // are the run's buffers.
  void Prepare(void* const* handles);
  // Follows its last submission.
  Status Submit();
  Status Wait();

 private:
  // The serial tells buffers apart, as addresses are reused.
  struct Item {
    const Buffer* buffer;
    uint64_t serial;
    int64_t bytes;

    friend bool operator==(const Item&, const Item&) = default;
  };

  Device& device_;
  std::vector<int> written_;
  std::vector<Item> wanted_;
  std::vector<Item> recorded_;
  bool running_ = false;
  Recorder recorder_;
  std::unique_ptr<CommandList> list_;
};

}  // namespace ferrite::gpu
