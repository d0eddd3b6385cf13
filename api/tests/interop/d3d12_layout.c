/* Built applications depend on these positions. Add lines; never change one. */
#include "api/abi/tests/offsets.h"
#include "api/ferrite_d3d12.h"

FIELD(ferrite_d3d12_device, struct_size, 0, 8);
FIELD(ferrite_d3d12_device, type, 8, 8);
FIELD(ferrite_d3d12_device, queue, 16, 8);

FIELD(ferrite_d3d12_buffer, struct_size, 0, 8);
FIELD(ferrite_d3d12_buffer, type, 8, 8);
FIELD(ferrite_d3d12_buffer, resource, 16, 8);
FIELD(ferrite_d3d12_buffer, offset, 24, 8);

FIELD(ferrite_d3d12_sync, struct_size, 0, 8);
FIELD(ferrite_d3d12_sync, type, 8, 8);
FIELD(ferrite_d3d12_sync, wait_fence, 16, 8);
FIELD(ferrite_d3d12_sync, wait_value, 24, 8);
FIELD(ferrite_d3d12_sync, signal_fence, 32, 8);
FIELD(ferrite_d3d12_sync, signal_value, 40, 8);
