/* Built providers depend on these positions. Add lines; never change one. */
#include "api/abi/ferrite_provider.h"
#include "api/abi/tests/offsets.h"

FIELD(ferrite_host, struct_size, 0, 8);
FIELD(ferrite_host, abi_major, 8, 4);
FIELD(ferrite_host, abi_minor, 12, 4);
FIELD(ferrite_host, make_error, 16, 8);

FIELD(ferrite_services, struct_size, 0, 8);
FIELD(ferrite_services, self, 8, 8);
FIELD(ferrite_services, thread_count, 16, 4);
FIELD(ferrite_services, parallel_for, 24, 8);
FIELD(ferrite_services, log, 32, 8);
FIELD(ferrite_services, option, 40, 8);
FIELD(ferrite_services, cache_folder, 48, 8);

FIELD(ferrite_device_info, struct_size, 0, 8);
FIELD(ferrite_device_info, name, 8, 128);
FIELD(ferrite_device_info, fingerprint, 136, 128);
FIELD(ferrite_device_info, kind, 264, 4);
FIELD(ferrite_device_info, kernel_language, 268, 4);
FIELD(ferrite_device_info, features, 272, 8);
FIELD(ferrite_device_info, max_bindings, 280, 4);
FIELD(ferrite_device_info, max_buffer_bytes, 288, 8);

FIELD(ferrite_open_info, struct_size, 0, 8);
FIELD(ferrite_open_info, device_index, 8, 4);
FIELD(ferrite_open_info, services, 16, 8);
FIELD(ferrite_open_info, application_handles, 24, 8);
FIELD(ferrite_open_info, blob, 32, 16);

FIELD(ferrite_digit, axis, 0, 8);
FIELD(ferrite_digit, unit, 8, 8);
FIELD(ferrite_digit, stride, 16, 8);

FIELD(ferrite_layout_request, kind, 0, 4);
FIELD(ferrite_layout_request, unit_axis, 4, 4);
FIELD(ferrite_layout_request, order, 8, 16);
FIELD(ferrite_layout_request, packed_bytes, 24, 8);
FIELD(ferrite_layout_request, packing, 32, 48);
FIELD(ferrite_layout_request, digit_count, 80, 8);
FIELD(ferrite_layout_request, first, 88, 8);
FIELD(ferrite_layout_request, digits, 96, 288);

FIELD(ferrite_claim, struct_size, 0, 8);
FIELD(ferrite_claim, answer, 8, 4);
FIELD(ferrite_claim, reason, 12, 128);
FIELD(ferrite_claim, takes_epilogue, 140, 4);
FIELD(ferrite_claim, inputs, 144, 8);
FIELD(ferrite_claim, outputs, 152, 8);

FIELD(ferrite_bytes, data, 0, 8);
FIELD(ferrite_bytes, size, 8, 8);

FIELD(ferrite_submission, struct_size, 0, 8);
FIELD(ferrite_submission, sizes, 8, 8);
FIELD(ferrite_submission, buffers, 16, 8);
FIELD(ferrite_submission, cancelled, 24, 8);
FIELD(ferrite_submission, cancel_closure, 32, 8);
FIELD(ferrite_submission, record_timings, 40, 4);

FIELD(ferrite_fault, step, 0, 4);
FIELD(ferrite_fault, check, 4, 4);
FIELD(ferrite_fault, value, 8, 8);

FIELD(ferrite_provider, struct_size, 0, 8);
FIELD(ferrite_provider, abi_major, 8, 4);
FIELD(ferrite_provider, abi_minor, 12, 4);
FIELD(ferrite_provider, name, 16, 8);
FIELD(ferrite_provider, count_devices, 24, 8);
FIELD(ferrite_provider, describe_device, 32, 8);
FIELD(ferrite_provider, open, 40, 8);
FIELD(ferrite_provider, close, 48, 8);
FIELD(ferrite_provider, claim, 56, 8);
FIELD(ferrite_provider, pack, 64, 8);
FIELD(ferrite_provider, compile, 72, 8);
FIELD(ferrite_provider, save_blob, 80, 8);
FIELD(ferrite_provider, release_program, 88, 8);
FIELD(ferrite_provider, allocate, 96, 8);
FIELD(ferrite_provider, release_buffer, 104, 8);
FIELD(ferrite_provider, upload, 112, 8);
FIELD(ferrite_provider, download, 120, 8);
FIELD(ferrite_provider, import_buffer, 128, 8);
FIELD(ferrite_provider, create_context, 136, 8);
FIELD(ferrite_provider, release_context, 144, 8);
FIELD(ferrite_provider, submit, 152, 8);
FIELD(ferrite_provider, wait, 160, 8);
FIELD(ferrite_provider, timings, 168, 8);
FIELD(ferrite_provider, compiled_count, 176, 8);
FIELD(ferrite_provider, counters, 184, 8);
FIELD(ferrite_provider, describe_application_device, 192, 8);
FIELD(ferrite_provider, buffers_overlap, 200, 8);
FIELD(ferrite_provider, copy_buffer, 208, 8);
FIELD(ferrite_provider, begin_run, 216, 8);
FIELD(ferrite_provider, end_run, 224, 8);

FIELD(ferrite_device_counters, struct_size, 0, 8);
FIELD(ferrite_device_counters, allocations, 8, 8);
FIELD(ferrite_device_counters, recordings, 16, 8);
FIELD(ferrite_device_counters, submissions, 24, 8);
FIELD(ferrite_device_counters, waits, 32, 8);

/* These have no `struct_size`, so they cannot grow either. */
typedef char layout_request_has_grown[sizeof(ferrite_layout_request) == 384 ? 1 : -1];
typedef char bytes_has_grown[sizeof(ferrite_bytes) == 16 ? 1 : -1];
typedef char fault_has_grown[sizeof(ferrite_fault) == 16 ? 1 : -1];
