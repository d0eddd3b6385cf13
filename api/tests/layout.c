/* Built applications and bindings depend on these positions. Add lines; never change one. */
#include "api/abi/tests/offsets.h"
#include "api/ferrite.h"

FIELD(ferrite_tensor_info, struct_size, 0, 8);
FIELD(ferrite_tensor_info, dtype, 8, 4);
FIELD(ferrite_tensor_info, rank, 12, 4);
FIELD(ferrite_tensor_info, shape, 16, 8);
FIELD(ferrite_tensor_info, strides, 24, 8);
FIELD(ferrite_tensor_info, data, 32, 8);

FIELD(ferrite_environment_options, struct_size, 0, 8);
FIELD(ferrite_environment_options, provider_folders, 8, 8);
FIELD(ferrite_environment_options, provider_folder_count, 16, 8);
FIELD(ferrite_environment_options, log, 24, 8);
FIELD(ferrite_environment_options, log_user, 32, 8);

FIELD(ferrite_entry, key, 0, 8);
FIELD(ferrite_entry, value, 8, 8);

FIELD(ferrite_session_options, struct_size, 0, 8);
FIELD(ferrite_session_options, environment, 8, 8);
FIELD(ferrite_session_options, entries, 16, 8);
FIELD(ferrite_session_options, entry_count, 24, 8);

FIELD(ferrite_port, struct_size, 0, 8);
FIELD(ferrite_port, name, 8, 8);
FIELD(ferrite_port, type, 16, 8);
FIELD(ferrite_port, kind, 24, 4);
FIELD(ferrite_port, dtype, 28, 4);
FIELD(ferrite_port, rank, 32, 4);
FIELD(ferrite_port, shape, 40, 8);
FIELD(ferrite_port, dim_names, 48, 8);
FIELD(ferrite_port, element, 56, 8);

FIELD(ferrite_string, data, 0, 8);
FIELD(ferrite_string, size, 8, 8);

FIELD(ferrite_shape, sizes, 0, 8);
FIELD(ferrite_shape, rank, 8, 8);

FIELD(ferrite_counters, struct_size, 0, 8);
FIELD(ferrite_counters, graph_compilations, 8, 8);
FIELD(ferrite_counters, device_compilations, 16, 8);
FIELD(ferrite_counters, uploaded_bytes, 24, 8);
FIELD(ferrite_counters, downloaded_bytes, 32, 8);
FIELD(ferrite_counters, device_allocations, 40, 8);
FIELD(ferrite_counters, device_recordings, 48, 8);
FIELD(ferrite_counters, device_submissions, 56, 8);
FIELD(ferrite_counters, device_waits, 64, 8);

FIELD(ferrite_step_time, struct_size, 0, 8);
FIELD(ferrite_step_time, name, 8, 8);
FIELD(ferrite_step_time, provider, 16, 8);
FIELD(ferrite_step_time, nanoseconds, 24, 8);

FIELD(ferrite_run_options, struct_size, 0, 8);
FIELD(ferrite_run_options, cancel, 8, 8);
FIELD(ferrite_run_options, deadline_seconds, 16, 8);
FIELD(ferrite_run_options, profile, 24, 8);
FIELD(ferrite_run_options, profile_user, 32, 8);
FIELD(ferrite_run_options, keep_on_device, 40, 8);
