#include "core/plugin/device.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "api/abi/steps_generated.h"
#include "core/plugin/adapt.h"
#include "core/plugin/host.h"

namespace ferrite::plugin {
namespace {

using Operands = flatbuffers::Vector<flatbuffers::Offset<abi::Operand>>;

ferrite_bytes ToAbi(Bytes bytes) { return {bytes.data(), bytes.size()}; }

bool IsPermutation(std::span<const uint8_t> order) {
  uint8_t axes[FERRITE_PROVIDER_MAX_RANK];
  std::iota(std::begin(axes), std::end(axes), uint8_t{0});
  return std::is_permutation(order.begin(), order.end(), axes);
}

bool HasValidDigits(const abi::Operand& operand, const ferrite_layout_request& request) {
  if (request.digit_count == 0) return true;
  if (request.digit_count < 0 || request.digit_count > FERRITE_PROVIDER_MAX_DIGITS) return false;
  std::vector<int64_t> shape;
  for (const abi::Size* size : *operand.shape()) shape.push_back(size->value());
  const size_t capacity = request.packed_bytes / ByteSize(static_cast<DType>(operand.dtype()));
  return AddressingOf(request).Fits(shape, capacity);
}

bool CanHave(const abi::Operand& operand, const ferrite_layout_request& request, bool is_input) {
  const size_t rank = operand.shape()->size();
  switch (request.kind) {
    case FERRITE_LAYOUT_ROW_MAJOR:
      return true;
    case FERRITE_LAYOUT_PITCHED:
      if (!is_input) return false;
      [[fallthrough]];
    case FERRITE_LAYOUT_ORDERED:
      return rank <= FERRITE_PROVIDER_MAX_RANK && IsPermutation({request.order, rank});
    case FERRITE_LAYOUT_UNIT_AXIS:
      return is_input && static_cast<size_t>(request.unit_axis) < rank;
    case FERRITE_LAYOUT_STRIDED:
      return is_input;
    case FERRITE_LAYOUT_PACKED:
      return is_input && operand.constant() && HasValidDigits(operand, request);
    default:
      return false;
  }
}

Status CheckRequests(const ferrite_provider& table, const Operands& operands, bool are_inputs,
                     std::span<ferrite_layout_request> requests) {
  for (uint32_t k = 0; k < operands.size(); ++k) {
    ferrite_layout_request& request = requests[k];
    request.packing[sizeof(request.packing) - 1] = '\0';
    if (operands[k]->dtype() == 0) {
      request = {};
    } else if (!CanHave(*operands[k], request, are_inputs) ||
               (request.kind == FERRITE_LAYOUT_PACKED && table.pack == nullptr)) {
      return Internal("provider '", table.name, "' asked for an impossible layout of ",
                      are_inputs ? "input " : "output ", k);
    }
  }
  return OkStatus();
}

// Returns what `make` does, which takes over a provider's handle. If it throws, calls `release`.
template <typename Make, typename Release>
auto Adopt(const Make& make, Release release) {
  absl::Cleanup undo = std::move(release);
  auto owner = make();
  std::move(undo).Cancel();
  return owner;
}

Storage* NewStorage(const Device& device, ferrite_device* handle, void* buffer, size_t size) {
  return Adopt(
      [&] {
        return new Storage{buffer, size, &device};
      },
      [&] { device.table().release_buffer(handle, buffer); });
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

Addressing AddressingOf(const ferrite_layout_request& request) {
  Addressing addressing = {.first = request.first};
  for (const auto& [axis, unit, stride] : std::span(request.digits, request.digit_count)) {
    addressing.digits.push_back({static_cast<int>(axis), unit, stride});
  }
  return addressing;
}

StatusOr<ferrite_device_info> DescribeDevice(const ferrite_provider& table, uint32_t index) {
  FERRITE_ASSIGN(const ferrite_provider adopted, AdoptTable(table));
  FERRITE_ASSIGN(const std::vector<ferrite_device_info> devices, DescribeDevices(adopted));
  if (index >= devices.size()) {
    return NotFound("provider '", adopted.name, "' has no device ", index, "; it has ",
                    devices.size(), ", numbered from 0");
  }
  return devices[index];
}

StatusOr<ferrite_device_info> DescribeApplicationDevice(const ferrite_provider& table,
                                                        const void* handles) {
  FERRITE_ASSIGN(const ferrite_provider adopted, AdoptTable(table));
  if (!adopted.describe_application_device || !adopted.import_buffer || !adopted.buffers_overlap ||
      !adopted.copy_buffer || !adopted.begin_run || !adopted.end_run) {
    return Unsupported("provider '", adopted.name,
                       "' cannot run on the application's device; the first 'provider' option "
                       "must name one that can, such as vulkan or d3d12");
  }
  ferrite_device_info info = {sizeof(info)};
  FERRITE_TRY(TakeError(adopted, adopted.describe_application_device(handles, &info)));
  info.name[sizeof(info.name) - 1] = '\0';
  info.fingerprint[sizeof(info.fingerprint) - 1] = '\0';
  return info;
}

StatusOr<std::shared_ptr<Device>> Device::Open(const ferrite_provider& table, uint32_t index,
                                               std::shared_ptr<const ferrite_services> services,
                                               Bytes blob, const void* application_handles) {
  FERRITE_ASSIGN(const ferrite_provider adopted, AdoptTable(table));
  std::shared_ptr<Device> device(new Device());
  device->is_applications_ = application_handles != nullptr;
  FERRITE_ASSIGN(device->info_, device->is_applications_
                                    ? DescribeApplicationDevice(table, application_handles)
                                    : DescribeDevice(table, index));
  device->services_ = std::move(services);
  const ferrite_open_info request = {sizeof(request), index, device->services_.get(),
                                     application_handles, ToAbi(blob)};
  FERRITE_TRY(TakeError(adopted, adopted.open(&request, &device->handle_)));
  // Set last, so that only a device that opened is closed.
  device->table_ = adopted;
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
  const abi::Node& offered = *flatbuffers::GetRoot<abi::Node>(node.data());
  Claim claim;
  claim.inputs.resize(offered.inputs()->size());
  claim.outputs.resize(offered.outputs()->size());
  ferrite_claim reply = {sizeof(reply)};
  reply.inputs = claim.inputs.data();
  reply.outputs = claim.outputs.data();
  if (table_.claim != nullptr) {
    FERRITE_TRY(TakeError(table_, table_.claim(handle_, ToAbi(node), &reply)));
  }
  reply.reason[sizeof(reply.reason) - 1] = '\0';
  claim.reason = reply.reason;

  switch (reply.answer) {
    case FERRITE_CLAIM_KERNELS:
      if (info_.kernel_language == 0) {
        claim.answer = Claim::Answer::kNo;
        claim.reason = "it does not implement the kernel language";
      }
      return claim;
    case FERRITE_CLAIM_NO:
      claim.answer = Claim::Answer::kNo;
      return claim;
    case FERRITE_CLAIM_NATIVE:
      claim.answer = Claim::Answer::kNative;
      claim.takes_epilogue = reply.takes_epilogue != 0;
      FERRITE_TRY(CheckRequests(table_, *offered.inputs(), true, claim.inputs));
      FERRITE_TRY(CheckRequests(table_, *offered.outputs(), false, claim.outputs));
      return claim;
    default:
      return Internal("provider '", table_.name, "' gave the unknown answer ", reply.answer);
  }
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
  const auto release = [device = shared_from_this()](Storage* storage) {
    device->table_.release_buffer(device->handle_, storage->data);
    delete storage;
  };
  return std::shared_ptr<Storage>(NewStorage(*this, handle_, buffer, size), release);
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

struct Device::ImportReleaser {
  void operator()(Storage* storage) const {
    device->table_.release_buffer(device->handle_, storage->data);
    delete storage;
  }

  std::shared_ptr<Device> device;
};

Status Device::RequireApplications(std::string_view what) const {
  if (is_applications_) return OkStatus();
  return Invalid(what, " needs a session that was opened with 'application_device'");
}

StatusOr<std::shared_ptr<Storage>> Device::Import(const void* application_buffer, size_t size) {
  FERRITE_TRY(RequireApplications("importing a buffer"));
  void* buffer = nullptr;
  FERRITE_TRY(TakeError(table_, table_.import_buffer(handle_, application_buffer, size, &buffer)));
  return std::shared_ptr<Storage>(NewStorage(*this, handle_, buffer, size),
                                  ImportReleaser{shared_from_this()});
}

bool Device::IsImported(const std::shared_ptr<Storage>& storage) {
  return std::get_deleter<ImportReleaser>(storage) != nullptr;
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
