/* What an application passes to run Ferrite's `d3d12` provider on its own device. C99.
 * docs/gpu-interop.md has the rules.
 *
 * Zero each struct, and set `struct_size` to its `sizeof` and `type` to the name above it. Ferrite
 * reads one only during the call that takes it. */
#ifndef FERRITE_D3D12_H_
#define FERRITE_D3D12_H_

#include <stddef.h>
#include <stdint.h>

struct ID3D12CommandQueue;
struct ID3D12Fence;
struct ID3D12Resource;

/* For ferrite_session_options.application_device. The session holds a reference to the queue and to
 * its device. */
#define FERRITE_D3D12_DEVICE "d3d12.device"
typedef struct ferrite_d3d12_device {
  size_t struct_size;
  const char* type;
  struct ID3D12CommandQueue* queue; /* Of the type DIRECT or COMPUTE. */
} ferrite_d3d12_device;

/* For ferrite_session_import_buffer. The tensor holds a reference to the resource. Ferrite's
 * command lists find it in the state COMMON, to which a buffer decays after every
 * ExecuteCommandLists, and leave it so. */
#define FERRITE_D3D12_BUFFER "d3d12.buffer"
typedef struct ferrite_d3d12_buffer {
  size_t struct_size;
  const char* type;
  struct ID3D12Resource* resource; /* A buffer with D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS. */
  /* Of the tensor: a multiple of 16. The tensor occupies its bytes rounded up to one. */
  uint64_t offset;
} ferrite_d3d12_buffer;

/* For ferrite_run_options.application_sync. Either fence may be null. The run touches no buffer
 * until the first has reached its value. Before it returns, even with an error, it raises the
 * second to its value. */
#define FERRITE_D3D12_SYNC "d3d12.sync"
typedef struct ferrite_d3d12_sync {
  size_t struct_size;
  const char* type;
  struct ID3D12Fence* wait_fence;
  uint64_t wait_value;
  struct ID3D12Fence* signal_fence;
  uint64_t signal_value;
} ferrite_d3d12_sync;

#endif /* FERRITE_D3D12_H_ */
