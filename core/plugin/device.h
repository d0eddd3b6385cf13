#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/abi/ferrite_provider.h"
#include "core/base/status.h"
#include "core/plugin/claim.h"
#include "core/plugin/description.h"
#include "core/tensor/weight.h"

// Owning C++ types over the provider ABI. Each keeps alive what it came from.
namespace ferrite::plugin {

using Bytes = std::span<const uint8_t>;

class Program;

// One run at a time of one program.
class Context {
 public:
  Context(std::shared_ptr<const Program> program, ferrite_context* handle);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  // Submits and waits.
  StatusOr<ferrite_fault> Run(const ferrite_submission& submission);
  // Zeros when the provider keeps no timings.
  std::vector<uint64_t> StepNanoseconds(size_t step_count) const;

 private:
  std::shared_ptr<const Program> program_;
  ferrite_context* handle_;
};

// An open device. Safe to use from any thread.
class Device : public std::enable_shared_from_this<Device> {
 public:
  // `services` keeps alive whatever its table points to. `blob` is from an earlier SaveBlob.
  static StatusOr<std::shared_ptr<Device>> Open(const Description& description,
                                                std::shared_ptr<const ferrite_services> services,
                                                Bytes blob = {});
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  std::string provider_name() const { return table_.name; }
  const ferrite_device_info& info() const { return info_; }
  const ferrite_provider& table() const { return table_; }
  uint64_t compiled_count() const;
  ferrite_device_counters counters() const;

  // `node` is an abi::Node. The reply is checked against it.
  StatusOr<Claim> ClaimNode(Bytes node) const;
  Status Pack(Bytes node, int input, const void* source, void* packed) const;
  // `steps` is an abi::Program.
  StatusOr<std::shared_ptr<const Program>> Compile(Bytes steps);
  // Calls must not overlap.
  StatusOr<std::vector<uint8_t>> SaveBlob() const;

  // The Storage::device of this device's memory: null when it works in host memory.
  const void* memory_space() const { return table_.allocate != nullptr ? this : nullptr; }
  // These three work for host memory too.
  StatusOr<std::shared_ptr<Storage>> Allocate(size_t size);
  Status Upload(const Storage& storage, size_t offset, const void* source, size_t size) const;
  Status Download(const Storage& storage, size_t offset, void* destination, size_t size) const;
  // What has crossed to and from the device's own memory so far.
  uint64_t uploaded_bytes() const { return uploaded_bytes_; }
  uint64_t downloaded_bytes() const { return downloaded_bytes_; }

  // These five are for the application's device, and the ABI says what they do. The first two fail
  // on any other.
  StatusOr<std::shared_ptr<Storage>> Import(const void* application_buffer, size_t size);
  Status BeginRun(const void* application_sync, std::function<bool()> cancelled) const;
  Status EndRun(const void* application_sync) const;
  Status Copy(const Storage& from, const Storage& to, size_t size) const;
  bool Overlap(const Storage& first, const Storage& second) const;
  // Whether Import made `storage`, whose contents the application may therefore change.
  static bool IsImported(const std::shared_ptr<Storage>& storage);

  // The device whose own memory `storage` is, and which it keeps alive; null for the host.
  static const Device* Holding(const Storage& storage) {
    return static_cast<const Device*>(storage.device);
  }

 private:
  struct Releaser;

  Device() = default;

  // Takes over a buffer of the provider's.
  std::shared_ptr<Storage> Own(void* buffer, size_t size, bool is_imported);
  Status RequireApplications(std::string_view what) const;

  ferrite_provider table_ = {};  // A full-size copy, null beyond the provider's own size.
  ferrite_device_info info_ = {};
  std::shared_ptr<const ferrite_services> services_;
  ferrite_device* handle_ = nullptr;
  bool is_applications_ = false;
  mutable std::atomic<uint64_t> uploaded_bytes_ = 0;
  mutable std::atomic<uint64_t> downloaded_bytes_ = 0;
};

class Program : public std::enable_shared_from_this<Program> {
 public:
  Program(std::shared_ptr<Device> device, ferrite_program* handle);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  const Device& device() const { return *device_; }
  StatusOr<std::unique_ptr<Context>> NewContext() const;

 private:
  std::shared_ptr<Device> device_;
  ferrite_program* handle_;
};

}  // namespace ferrite::plugin
