#include "providers/gpu/read_ahead.h"

#include <set>
#include <utility>

namespace ferrite::gpu {

ReadAhead::ReadAhead(const Program& program) : device_(program.device()) {
  std::set<int> written;
  for (const StepDispatches& step : program.steps()) {
    for (const Dispatch& dispatch : step.dispatches) {
      for (size_t k = 0; k < dispatch.ranges.size(); ++k) {
        const int buffer = dispatch.ranges[k].buffer;
        if (buffer >= 0 && dispatch.kernel.buffers[k].written) written.insert(buffer);
      }
    }
  }
  written_.assign(written.begin(), written.end());
}

void ReadAhead::Prepare(void* const* handles) {
  wanted_.clear();
  for (const int number : written_) {
    const auto* buffer = static_cast<const Buffer*>(handles[number]);
    buffer->mirror().current = 0;
    if (const int64_t bytes = std::exchange(buffer->mirror().downloaded, 0); bytes > 0)
      wanted_.push_back({buffer, buffer->serial(), bytes});
  }
}

Status ReadAhead::Submit() {
  if (wanted_.empty()) return OkStatus();
  if (list_ == nullptr) {
    FERRITE_ASSIGN(list_, device_.backend->CreateCommandList());
  }
  if (wanted_ != recorded_) {
    recorded_.clear();
    recorder_.Reset();
    for (const auto& [buffer, serial, bytes] : wanted_) {
      recorder_.AddCopy(buffer->slice().Part(0, bytes),
                        buffer->mirror().copy->slice().Part(0, bytes));
    }
    FERRITE_TRY(list_->Record(recorder_.Finish()));
    recorded_ = wanted_;
  }
  FERRITE_TRY(list_->Submit());
  running_ = true;
  return OkStatus();
}

Status ReadAhead::Wait() {
  if (!std::exchange(running_, false)) return OkStatus();
  FERRITE_TRY(list_->Wait());
  for (const Item& item : wanted_) item.buffer->mirror().current = item.bytes;
  return OkStatus();
}

}  // namespace ferrite::gpu
