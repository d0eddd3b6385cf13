#include "api/tests/faults/failing_provider.h"

#include <dlfcn.h>

#include <cstddef>
#include <cstring>
#include <new>

namespace {

constexpr std::align_val_t kAlignment{64};

const ferrite_host* host = nullptr;
const ferrite_provider* wrapped = nullptr;
constinit Countdown countdown;

ferrite_provider_error* Injected() {
  return countdown.NextFails() ? host->make_error(FERRITE_PROVIDER_UNAVAILABLE, "injected fault")
                               : nullptr;
}

template <auto kEntry, typename... Arguments>
ferrite_provider_error* Failing(Arguments... arguments) {
  ferrite_provider_error* error = Injected();
  return error != nullptr ? error : (wrapped->*kEntry)(arguments...);
}

ferrite_provider_error* Allocate(ferrite_device* /*device*/, size_t size, void** buffer) {
  if (ferrite_provider_error* error = Injected()) return error;
  *buffer = operator new(size, kAlignment, std::nothrow);
  return *buffer != nullptr ? nullptr
                            : host->make_error(FERRITE_PROVIDER_OUT_OF_MEMORY, "out of memory");
}

ferrite_provider_error* Copy(void* to, const void* from, size_t size) {
  ferrite_provider_error* error = Injected();
  if (error == nullptr) std::memcpy(to, from, size);
  return error;
}

ferrite_provider Table() {
  ferrite_provider table = *wrapped;
  table.name = "failing";
  table.count_devices = Failing<&ferrite_provider::count_devices>;
  table.describe_device = Failing<&ferrite_provider::describe_device>;
  table.open = Failing<&ferrite_provider::open>;
  table.claim = Failing<&ferrite_provider::claim>;
  table.pack = Failing<&ferrite_provider::pack>;
  table.compile = Failing<&ferrite_provider::compile>;
  table.save_blob = [](ferrite_device*, ferrite_bytes*) { return Injected(); };
  table.create_context = Failing<&ferrite_provider::create_context>;
  table.submit = Failing<&ferrite_provider::submit>;
  table.wait = Failing<&ferrite_provider::wait>;
  table.allocate = Allocate;
  table.release_buffer = [](ferrite_device*, void* buffer) { operator delete(buffer, kAlignment); };
  table.upload = [](ferrite_device*, void* buffer, size_t offset, const void* from, size_t size) {
    return Copy(static_cast<std::byte*>(buffer) + offset, from, size);
  };
  table.download = [](ferrite_device*, void* buffer, size_t offset, void* to, size_t size) {
    return Copy(to, static_cast<std::byte*>(buffer) + offset, size);
  };
  return table;
}

}  // namespace

Countdown& ProviderCountdown() { return countdown; }

const ferrite_provider* ferrite_provider_entry(const ferrite_host* given) {
  static const ferrite_provider table = [given] {
    void* entry = dlsym(dlopen(WRAPPED_PATH, RTLD_NOW), "ferrite_provider_entry");
    host = given;
    wrapped = reinterpret_cast<ferrite_provider_entry_function>(entry)(given);
    return Table();
  }();
  return &table;
}
