#include "api/tests/faults/allocator.h"

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>
#include <string_view>
#include <unordered_set>

namespace {

using Addresses = std::unordered_set<uintptr_t>;

constinit Countdown allocation_countdown;
constinit const char* counted_library = nullptr;
// Set while a thread changes the two tables, whose own memory is not followed.
constinit thread_local bool is_keeping_books = false;
constinit std::mutex books;
constinit Addresses* live = nullptr;
constinit Addresses* places = nullptr;

template <typename Change>
auto KeepBooks(const Change& change) {
  const std::lock_guard lock(books);
  is_keeping_books = true;
  if (live == nullptr) live = new Addresses();
  if (places == nullptr) places = new Addresses();
  const auto result = change();
  is_keeping_books = false;
  return result;
}

// Empty for the program itself.
std::string_view LibraryAt(void* code) {
  dl_find_object found;
  if (_dl_find_object(code, &found) != 0) return {};
  const char* slash = std::strrchr(found.dlfo_link_map->l_name, '/');
  return slash != nullptr ? slash + 1 : "";
}

// Strings and streams allocate inside the standard library, for whoever called it.
void* BeyondStandardLibrary(void* caller) {
  if (!LibraryAt(caller).starts_with("libstdc++")) return caller;
  struct Search {
    bool has_entered = false;
    void* code = nullptr;
  } search;
  const auto step = [](_Unwind_Context* frame, void* closure) {
    auto& [has_entered, code] = *static_cast<Search*>(closure);
    code = reinterpret_cast<void*>(_Unwind_GetIP(frame));  // NOLINT(performance-no-int-to-ptr)
    const bool is_inside = LibraryAt(code).starts_with("libstdc++");
    has_entered |= is_inside;
    return has_entered && !is_inside ? _URC_END_OF_STACK : _URC_NO_REASON;
  };
  _Unwind_Backtrace(step, &search);
  return search.code;
}

// The depth of the stack tells most chains of calls to one place apart, and costs no unwinding.
bool IsCounted(void* caller, std::string_view library) {
  if (counted_library == nullptr || allocation_countdown.has_struck()) return true;
  if (library.find(counted_library) == library.npos) return false;
  const auto depth = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  const uintptr_t place = reinterpret_cast<uintptr_t>(caller) ^ (depth << 40);
  return KeepBooks([&] { return places->insert(place).second; });
}

template <typename Allocate>
void* Follow(void* caller, const Allocate& allocate) {
  const std::string_view library = is_keeping_books ? "" : LibraryAt(caller);
  if (library.find("ferrite") == library.npos) return allocate();
  if (IsCounted(caller, library) && allocation_countdown.NextFails()) {
    errno = ENOMEM;
    return nullptr;
  }
  void* memory = allocate();
  KeepBooks([&] { return memory != nullptr && live->insert(uintptr_t(memory)).second; });
  return memory;
}

void Forget(void* memory) {
  if (!is_keeping_books) KeepBooks([&] { return live->erase(uintptr_t(memory)); });
}

constexpr auto kUsual = static_cast<std::align_val_t>(__STDCPP_DEFAULT_NEW_ALIGNMENT__);

void* TryNew(void* caller, size_t size, std::align_val_t alignment = kUsual) {
  return Follow(BeyondStandardLibrary(caller), [&] {
    void* memory = nullptr;
    const size_t least = std::max(static_cast<size_t>(alignment), sizeof(void*));
    return posix_memalign(&memory, least, size) == 0 ? memory : nullptr;
  });
}

void* New(void* caller, size_t size, std::align_val_t alignment = kUsual) {
  void* memory = TryNew(caller, size, alignment);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void Delete(void* memory) {
  Forget(memory);
  std::free(memory);
}

}  // namespace

Countdown& AllocationCountdown() { return allocation_countdown; }

int64_t LiveAllocations() {
  return KeepBooks([] { return std::ssize(*live); });
}

void CountEachPlaceOnceIn(const char* library) {
  KeepBooks([&] {
    places->clear();
    return counted_library = library;
  });
}

#define CALLER __builtin_return_address(0)

void* operator new(size_t size) { return New(CALLER, size); }
void* operator new[](size_t size) { return New(CALLER, size); }
void* operator new(size_t size, std::align_val_t to) { return New(CALLER, size, to); }
void* operator new(size_t size, const std::nothrow_t&) noexcept { return TryNew(CALLER, size); }
void* operator new[](size_t size, const std::nothrow_t&) noexcept { return TryNew(CALLER, size); }
void* operator new(size_t size, std::align_val_t to, const std::nothrow_t&) noexcept {
  return TryNew(CALLER, size, to);
}
void operator delete(void* memory) noexcept { Delete(memory); }
void operator delete[](void* memory) noexcept { Delete(memory); }
void operator delete(void* memory, size_t) noexcept { Delete(memory); }
void operator delete[](void* memory, size_t) noexcept { Delete(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { Delete(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { Delete(memory); }

#ifdef REPLACE_MALLOC
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* memory, size_t size);
void __libc_free(void* memory);

void* malloc(size_t size) {
  return Follow(CALLER, [&] { return __libc_malloc(size); });
}
void* calloc(size_t count, size_t size) {
  return Follow(CALLER, [&] { return __libc_calloc(count, size); });
}
void* realloc(void* memory, size_t size) {
  return Follow(CALLER, [&] {
    Forget(memory);
    return __libc_realloc(memory, size);
  });
}
void free(void* memory) {
  Forget(memory);
  __libc_free(memory);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
#endif
