/* The interface between Ferrite and an execution provider. C99.
 *
 * A provider is a shared library that exports `ferrite_provider_entry`. Every struct that begins
 * with `struct_size` only ever grows at its end: read no field beyond the size that its writer
 * gave. Nodes and programs cross as FlatBuffers (steps.fbs), valid only during the call. Strings
 * are UTF-8. No exception may leave a function, and a provider starts no threads. */
#ifndef FERRITE_PROVIDER_H_
#define FERRITE_PROVIDER_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A provider loads only if its major version is the host's. */
#define FERRITE_PROVIDER_ABI_MAJOR 1
#define FERRITE_PROVIDER_ABI_MINOR 0
#define FERRITE_KERNEL_LANGUAGE_VERSION 1
#define FERRITE_PROVIDER_MAX_RANK 16
#define FERRITE_PROVIDER_MAX_DIGITS 12

#ifdef _WIN32
#define FERRITE_PROVIDER_EXPORT __declspec(dllexport)
#else
#define FERRITE_PROVIDER_EXPORT __attribute__((visibility("default")))
#endif

/* Made by the host's `make_error`, and owned by the host once returned. Null means success. */
typedef struct ferrite_provider_error ferrite_provider_error;

/* The provider defines these three. */
typedef struct ferrite_device ferrite_device;   /* An open device, serving one session. */
typedef struct ferrite_program ferrite_program; /* Compiled steps. Immutable. */
typedef struct ferrite_context ferrite_context; /* What one run of a program changes. */

enum {
  FERRITE_PROVIDER_INVALID = 1,
  FERRITE_PROVIDER_UNSUPPORTED = 2,
  FERRITE_PROVIDER_OUT_OF_MEMORY = 3,
  FERRITE_PROVIDER_UNAVAILABLE = 4, /* No driver, or the device was lost. */
  FERRITE_PROVIDER_CANCELLED = 5,
  FERRITE_PROVIDER_INTERNAL = 6
};

/* Lives as long as the process. */
typedef struct ferrite_host {
  size_t struct_size;
  uint32_t abi_major;
  uint32_t abi_minor;
  ferrite_provider_error* (*make_error)(int32_t code, const char* message);
} ferrite_host;

/* `worker` is below `thread_count`, and no two tasks of one loop run at once with the same one. */
typedef void (*ferrite_task)(void* closure, int64_t task, int32_t worker);

/* What a session lends to a device, until it is closed. */
typedef struct ferrite_services {
  size_t struct_size;
  void* self; /* The first argument of the functions below. */
  int32_t thread_count;
  /* Runs tasks 0 to count - 1, some on the calling thread, and returns when all are done. Worker w
   * starts on the w-th contiguous share, and then takes what others have left. Does not nest. */
  void (*parallel_for)(void* self, int64_t count, ferrite_task task, void* closure);
  /* Severity runs from 0 (verbose) to 3 (error). */
  void (*log)(void* self, int32_t severity, const char* message);
  /* The value of a session option, or null. A provider's own have keys that start "plugin.". */
  const char* (*option)(void* self, const char* key);
  const char* cache_folder; /* Null when there is none. */
  /* The session's, in bytes, or 0 for none. The host keeps what it asks for within this. A provider
   * should not go far beyond it with memory of its own whose size a model decides. */
  uint64_t memory_budget;
} ferrite_services;

enum { FERRITE_DEVICE_CPU = 0, FERRITE_DEVICE_GPU = 1, FERRITE_DEVICE_SOFTWARE = 2 };

/* Optional parts of the kernel language. The host rewrites kernels to do without them. */
enum {
  FERRITE_FEATURE_INT64 = 1 << 0,
  FERRITE_FEATURE_FLOAT64 = 1 << 1,
  FERRITE_FEATURE_NARROW_STORAGE = 1 << 2 /* 8- and 16-bit buffers. Host memory needs it. */
};

/* The host zeroes this and sets `struct_size`. Text ends with a zero byte. */
typedef struct ferrite_device_info {
  size_t struct_size;
  char name[128];
  char fingerprint[128]; /* Changes whenever compiled results could. */
  int32_t kind;
  uint32_t kernel_language; /* The version implemented, or 0 for native nodes only. */
  uint64_t features;
  uint32_t max_bindings;     /* Where fusion into one kernel stops. 0 means no limit, as below. */
  uint64_t max_buffer_bytes; /* For one allocation. */
} ferrite_device_info;

typedef struct ferrite_bytes {
  const void* data;
  size_t size;
} ferrite_bytes;

typedef struct ferrite_open_info {
  size_t struct_size;
  uint32_t device_index;
  const ferrite_services* services;
  /* Null, or what `describe_application_device` accepted, and then `device_index` means nothing.
   * Valid only during the call. `close` must neither destroy that device nor wait for it to idle.
   */
  const void* application_handles;
  /* Empty, or what `save_blob` gave under the same fingerprint. Valid only during the call. */
  ferrite_bytes blob;
} ferrite_open_info;

enum {
  FERRITE_LAYOUT_ROW_MAJOR = 0, /* Dense, in the logical order. */
  FERRITE_LAYOUT_ORDERED = 1,   /* Dense, with the axes in `order`. */
  /* The rest are for inputs only. */
  FERRITE_LAYOUT_UNIT_AXIS = 2, /* Any strides, if neighbours along `unit_axis` are adjacent. */
  FERRITE_LAYOUT_STRIDED = 3,   /* Any strides. */
  FERRITE_LAYOUT_PACKED = 4,    /* A constant, in the form that `pack` gives it. */
  /* As ORDERED, but the rows along the innermost axis may be evenly spaced with gaps between. */
  FERRITE_LAYOUT_PITCHED = 5
};

/* The digits of an axis split a position on it, in order: each takes the quotient by its `unit`,
 * and leaves the remainder to the next. So the last has a unit of 1. */
typedef struct ferrite_digit {
  int64_t axis;
  int64_t unit;
  int64_t stride;
} ferrite_digit;

typedef struct ferrite_layout_request {
  int32_t kind;
  int32_t unit_axis;
  uint8_t order[FERRITE_PROVIDER_MAX_RANK]; /* Outermost first. */
  uint64_t packed_bytes;
  /* Names the packed form, in every version of the provider. Nodes that ask for one constant under
   * one name share a single copy. */
  char packing[48];
  /* Optional, for a form that holds each element unchanged: one lies at `first` plus each digit's
   * quotient times its stride, counted in elements. The host then need not keep the original. */
  int64_t digit_count;
  int64_t first;
  ferrite_digit digits[FERRITE_PROVIDER_MAX_DIGITS];
} ferrite_layout_request;

enum {
  FERRITE_CLAIM_KERNELS = 0, /* Lower the node to the kernel language. */
  FERRITE_CLAIM_NATIVE = 1,
  FERRITE_CLAIM_NO = 2
};

/* The host zeroes this, and points it at one zeroed request for each of the node's operands. */
typedef struct ferrite_claim {
  size_t struct_size;
  int32_t answer;
  char reason[128];
  /* For a native node: */
  int32_t takes_epilogue;
  ferrite_layout_request* inputs;
  ferrite_layout_request* outputs;
} ferrite_claim;

/* The arrays stay valid until `wait` returns. */
typedef struct ferrite_submission {
  size_t struct_size;
  const int64_t* sizes;
  /* Handles from `allocate`, or host addresses for a provider without it. Nothing may be read or
   * written beyond a tensor's elements. */
  void* const* buffers;
  /* Poll this between steps. Non-zero asks for FERRITE_PROVIDER_CANCELLED. */
  int32_t (*cancelled)(void* cancel_closure);
  void* cancel_closure;
  int32_t record_timings;
} ferrite_submission;

/* A check on data that failed in a kernel. */
typedef struct ferrite_fault {
  int32_t step; /* -1 for none. */
  int32_t check;
  int64_t value;
} ferrite_fault;

/* What a device with its own memory has done so far. The host zeroes it and sets `struct_size`. */
typedef struct ferrite_device_counters {
  size_t struct_size;
  uint64_t allocations; /* Of the driver's memory or command lists. */
  uint64_t recordings;  /* Runs whose commands could not be replayed. */
  uint64_t submissions;
  uint64_t waits; /* For the device to finish all of a program's steps. */
} ferrite_device_counters;

/* Functions on one context are never called at once; all others may be, from any thread. An
 * optional function may be null. */
typedef struct ferrite_provider {
  size_t struct_size;
  uint32_t abi_major;
  uint32_t abi_minor;
  const char* name;

  /* Devices. A missing driver is an error from `count_devices`. */
  ferrite_provider_error* (*count_devices)(uint32_t* count);
  ferrite_provider_error* (*describe_device)(uint32_t index, ferrite_device_info* info);
  ferrite_provider_error* (*open)(const ferrite_open_info* info, ferrite_device** device);
  void (*close)(ferrite_device* device);

  /* Compiling. Without `claim`, every node is lowered to kernels. */
  ferrite_provider_error* (*claim)(ferrite_device* device, ferrite_bytes node,
                                   ferrite_claim* claim);
  /* Optional. Packs the constant `input` of a claimed node, whose first element is at `source` with
   * the operand's strides, into `packed_bytes` of host memory aligned to 64. */
  ferrite_provider_error* (*pack)(ferrite_device* device, ferrite_bytes node, int32_t input,
                                  const void* source, void* packed);
  ferrite_provider_error* (*compile)(ferrite_device* device, ferrite_bytes steps,
                                     ferrite_program** program);
  /* Optional. What would spare a later `open` and its programs the compiling done so far. The bytes
   * belong to the device until the next call, and calls never overlap. */
  ferrite_provider_error* (*save_blob)(ferrite_device* device, ferrite_bytes* blob);
  void (*release_program)(ferrite_program* program);

  /* Memory. A provider that works in host memory leaves all five null. A copy has finished with
   * the host's memory when it returns, and every later copy and submission sees its result. */
  ferrite_provider_error* (*allocate)(ferrite_device* device, size_t size, void** buffer);
  void (*release_buffer)(ferrite_device* device, void* buffer);
  ferrite_provider_error* (*upload)(ferrite_device* device, void* buffer, size_t offset,
                                    const void* source, size_t size);
  ferrite_provider_error* (*download)(ferrite_device* device, void* buffer, size_t offset,
                                      void* destination, size_t size);
  /* Optional; see the end of the table. Wraps `size` bytes of the application's buffer, until
   * `release_buffer`. The application may change them between calls, so keep no copy. A write to
   * them has finished on the device when `upload` returns. */
  ferrite_provider_error* (*import_buffer)(ferrite_device* device, const void* application_buffer,
                                           size_t size, void** buffer);

  /* Running. `submit` may return at once; each one that succeeds is followed by one `wait`. */
  ferrite_provider_error* (*create_context)(ferrite_program* program, ferrite_context** context);
  void (*release_context)(ferrite_context* context);
  ferrite_provider_error* (*submit)(ferrite_context* context, const ferrite_submission* submission);
  ferrite_provider_error* (*wait)(ferrite_context* context, ferrite_fault* fault);
  /* Optional. The time of each step in the last run that recorded timings. */
  void (*timings)(ferrite_context* context, uint64_t* nanoseconds, size_t step_count);
  /* Optional. How many pieces of machine code or pipelines the device has built so far. */
  uint64_t (*compiled_count)(ferrite_device* device);
  /* Optional. */
  void (*counters)(ferrite_device* device, ferrite_device_counters* counters);

  /* Running on the application's device. A provider has all of these and `import_buffer`, or none.
   * It defines what the application passes as handles, as a buffer and as a sync: structs that
   * begin with `size_t struct_size` and `const char* type`, which it checks. */
  ferrite_provider_error* (*describe_application_device)(const void* application_handles,
                                                         ferrite_device_info* info);
  /* Whether two imported buffers have a byte in common. */
  int32_t (*buffers_overlap)(ferrite_device* device, void* first, void* second);
  /* Between the starts of two buffers that do not overlap. It has finished when it returns. */
  ferrite_provider_error* (*copy_buffer)(ferrite_device* device, void* from, void* to, size_t size);
  /* These surround a run that was given a sync, and runs may overlap. The first returns once the
   * application's buffers may be used, and polls `cancelled` as a submission does. The second tells
   * the application that the run has finished with them, and follows even if the first failed. */
  ferrite_provider_error* (*begin_run)(ferrite_device* device, const void* application_sync,
                                       int32_t (*cancelled)(void* cancel_closure),
                                       void* cancel_closure);
  ferrite_provider_error* (*end_run)(ferrite_device* device, const void* application_sync);
} ferrite_provider;

/* The table lives as long as the library. Null refuses the host. */
typedef const ferrite_provider* (*ferrite_provider_entry_function)(const ferrite_host* host);
FERRITE_PROVIDER_EXPORT const ferrite_provider* ferrite_provider_entry(const ferrite_host* host);

#ifdef __cplusplus
}
#endif

#endif /* FERRITE_PROVIDER_H_ */
