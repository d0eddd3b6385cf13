#include "core/plugin/device.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/plugin/adapt.h"
#include "core/plugin/host.h"

namespace ferrite::plugin {
namespace {

ferrite_bytes ToAbi(Bytes bytes) { return {bytes.data(), bytes.size()}; }

// Returns what `make` does, which takes over a provider's handle. If it throws, calls `release`.
template <typename Make, typename Release>
auto Adopt(const Make& make, Release release) {
  absl::Cleanup undo = std::move(release);
  auto owner = make();
  std::move(undo).Cancel();
  return owner;
}

Status CheckRange(const Storage& storage, size_t offset, size_t size) {
  if (offset <= storage.size && size <= storage.size - offset) return OkStatus();
  return Internal("a copy of ", size, " bytes at ", offset, " is outside a buffer of ",
                  storage.size);
}

}  // namespace

Context::Context(std::shared_ptr<const Program> program, ferrite_context* handle)
    : program_(std::move(program)), handle_(handle) {}

Context::~Context() { program_->device().table().release_context(handle_); }

StatusOr<ferrite_fault> Context::Run(const ferrite_submission& submission) {
  const ferrite_provider& table = program_->device().table();
  FERRITE_TRY(TakeError(table, table.submit(handle_, &submission)));
  ferrite_fault fault = {.step = -1};
  FERRITE_TRY(TakeError(table, table.wait(handle_, &fault)));
  return fault;
}

std::vector<uint64_t> Context::StepNanoseconds(size_t step_count) const {
  std::vector<uint64_t> nanoseconds(step_count);
  const ferrite_provider& table = program_->device().table();
  if (table.timings != nullptr) table.timings(handle_, nanoseconds.data(), step_count);
  return nanoseconds;
}

StatusOr<std::shared_ptr<Device>> Device::Open(const Description& description,
                                               std::shared_ptr<const ferrite_services> services,
                                               Bytes blob) {
  const auto& [table, info, index, application_handles] = description;
  std::shared_ptr<Device> device(new Device());
  device->is_applications_ = application_handles != nullptr;
  device->info_ = info;
  device->services_ = std::move(services);
  const ferrite_open_info request = {sizeof(request), index, device->services_.get(),
                                     application_handles, ToAbi(blob)};
  FERRITE_TRY(TakeError(table, table.open(&request, &device->handle_)));
  // Set last, so that only a device that opened is closed.
  device->table_ = table;
  return device;
}

Device::~Device() {
  if (table_.close != nullptr) table_.close(handle_);
}

uint64_t Device::compiled_count() const {
  return table_.compiled_count != nullptr ? table_.compiled_count(handle_) : 0;
}

ferrite_device_counters Device::counters() const {
  ferrite_device_counters counters = {sizeof(counters)};
  if (table_.counters != nullptr) table_.counters(handle_, &counters);
  return counters;
}

StatusOr<Claim> Device::ClaimNode(Bytes node) const {
  FERRITE_ASSIGN(Claim claim, AskForClaim(table_, handle_, ToAbi(node)));
  if (claim.answer != Claim::Answer::kKernels || info_.kernel_language != 0) return claim;
  return Claim{Claim::Answer::kNo, "it does not implement the kernel language"};
}

Status Device::Pack(Bytes node, int input, const void* source, void* packed) const {
  if (table_.pack == nullptr) return Internal("provider '", table_.name, "' cannot pack");
  return TakeError(table_, table_.pack(handle_, ToAbi(node), input, source, packed));
}

StatusOr<std::shared_ptr<const Program>> Device::Compile(Bytes steps) {
  const StatusOr<std::vector<uint8_t>> adapted = Adapt(steps, info_, memory_space() != nullptr);
  FERRITE_TRY(Within(absl::StrCat("provider '", table_.name, "'"), adapted.status()));
  if (!adapted->empty()) steps = *adapted;
  ferrite_program* program = nullptr;
  FERRITE_TRY(TakeError(table_, table_.compile(handle_, ToAbi(steps), &program)));
  return Adopt([&] { return std::make_shared<const Program>(shared_from_this(), program); },
               [&] { table_.release_program(program); });
}

StatusOr<std::vector<uint8_t>> Device::SaveBlob() const {
  ferrite_bytes blob = {};
  if (table_.save_blob != nullptr) FERRITE_TRY(TakeError(table_, table_.save_blob(handle_, &blob)));
  const auto* first = static_cast<const uint8_t*>(blob.data);
  return std::vector<uint8_t>(first, first + blob.size);
}

struct Device::Releaser {
  void operator()(Storage* storage) const {
    device->table_.release_buffer(device->handle_, storage->data);
    delete storage;
  }
  std::shared_ptr<Device> device;
  bool is_imported;
};

std::shared_ptr<Storage> Device::Own(void* buffer, size_t size, bool is_imported) {
  const auto make = [&] { return new Storage{buffer, size, this}; };
  return {Adopt(make, [&] { table_.release_buffer(handle_, buffer); }),
          Releaser{shared_from_this(), is_imported}};
}

StatusOr<std::shared_ptr<Storage>> Device::Allocate(size_t size) {
  if (memory_space() == nullptr) return AllocateHost(size);
  if (info_.max_buffer_bytes != 0 && size > info_.max_buffer_bytes) {
    return Exhausted("a buffer of ", size, " bytes is above the limit of ", info_.max_buffer_bytes,
                     " on ", info_.name);
  }
  void* buffer = nullptr;
  // A device without narrow storage reaches the last element through its whole word.
  const size_t whole_words = (std::max<size_t>(size, 1) + 3) / 4 * 4;
  FERRITE_TRY(TakeError(table_, table_.allocate(handle_, whole_words, &buffer)));
  return Own(buffer, size, /*is_imported=*/false);
}

Status Device::Upload(const Storage& storage, size_t offset, const void* source,
                      size_t size) const {
  FERRITE_TRY(CheckRange(storage, offset, size));
  if (size == 0) return OkStatus();
  if (storage.device != nullptr) {
    uploaded_bytes_ += size;
    return TakeError(table_, table_.upload(handle_, storage.data, offset, source, size));
  }
  std::memcpy(static_cast<std::byte*>(storage.data) + offset, source, size);
  return OkStatus();
}

Status Device::Download(const Storage& storage, size_t offset, void* destination,
                        size_t size) const {
  FERRITE_TRY(CheckRange(storage, offset, size));
  if (size == 0) return OkStatus();
  if (storage.device != nullptr) {
    downloaded_bytes_ += size;
    return TakeError(table_, table_.download(handle_, storage.data, offset, destination, size));
  }
  std::memcpy(destination, static_cast<const std::byte*>(storage.data) + offset, size);
  return OkStatus();
}

Status Device::RequireApplications(std::string_view what) const {
  if (is_applications_) return OkStatus();
  return Invalid(what, " needs a session that was opened with 'application_device'");
}

StatusOr<std::shared_ptr<Storage>> Device::Import(const void* application_buffer, size_t size) {
  FERRITE_TRY(RequireApplications("importing a buffer"));
  void* buffer = nullptr;
  FERRITE_TRY(TakeError(table_, table_.import_buffer(handle_, application_buffer, size, &buffer)));
  return Own(buffer, size, /*is_imported=*/true);
}

bool Device::IsImported(const std::shared_ptr<Storage>& storage) {
  const Releaser* releaser = std::get_deleter<Releaser>(storage);
  return releaser != nullptr && releaser->is_imported;
}

Status Device::BeginRun(const void* application_sync, std::function<bool()> cancelled) const {
  FERRITE_TRY(RequireApplications("'application_sync'"));
  const auto poll = [](void* closure) -> int32_t {
    return (*static_cast<std::function<bool()>*>(closure))() ? 1 : 0;
  };
  return TakeError(table_, table_.begin_run(handle_, application_sync, poll, &cancelled));
}

Status Device::EndRun(const void* application_sync) const {
  if (!is_applications_) return OkStatus();
  return TakeError(table_, table_.end_run(handle_, application_sync));
}

Status Device::Copy(const Storage& from, const Storage& to, size_t size) const {
  FERRITE_TRY(CheckRange(from, 0, size));
  FERRITE_TRY(CheckRange(to, 0, size));
  if (size == 0) return OkStatus();
  return TakeError(table_, table_.copy_buffer(handle_, from.data, to.data, size));
}

bool Device::Overlap(const Storage& first, const Storage& second) const {
  return table_.buffers_overlap(handle_, first.data, second.data) != 0;
}

Program::Program(std::shared_ptr<Device> device, ferrite_program* handle)
    : device_(std::move(device)), handle_(handle) {}

Program::~Program() { device_->table().release_program(handle_); }

StatusOr<std::unique_ptr<Context>> Program::NewContext() const {
  ferrite_context* context = nullptr;
  FERRITE_TRY(TakeError(device_->table(), device_->table().create_context(handle_, &context)));
  return Adopt([&] { return std::make_unique<Context>(shared_from_this(), context); },
               [&] { device_->table().release_context(context); });
}

}  // namespace ferrite::plugin
