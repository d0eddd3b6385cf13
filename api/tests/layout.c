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
FIELD(ferrite_session_options, cancel, 32, 8);
FIELD(ferrite_session_options, progress, 40, 8);
FIELD(ferrite_session_options, progress_user, 48, 8);
FIELD(ferrite_session_options, custom_operators, 56, 8);
FIELD(ferrite_session_options, custom_operator_count, 64, 8);
FIELD(ferrite_session_options, application_device, 72, 8);

FIELD(ferrite_custom_operator, op, 0, 8);
FIELD(ferrite_custom_operator, run, 8, 8);
FIELD(ferrite_custom_operator, user, 16, 8);

FIELD(ferrite_custom_call, struct_size, 0, 8);
FIELD(ferrite_custom_call, node, 8, 8);
FIELD(ferrite_custom_call, opset, 16, 4);
FIELD(ferrite_custom_call, attributes, 24, 8);
FIELD(ferrite_custom_call, attribute_count, 32, 8);
FIELD(ferrite_custom_call, inputs, 40, 8);
FIELD(ferrite_custom_call, input_count, 48, 8);
FIELD(ferrite_custom_call, outputs, 56, 8);
FIELD(ferrite_custom_call, output_count, 64, 8);

FIELD(ferrite_model_info, struct_size, 0, 8);
FIELD(ferrite_model_info, producer_name, 8, 8);
FIELD(ferrite_model_info, producer_version, 16, 8);
FIELD(ferrite_model_info, domain, 24, 8);
FIELD(ferrite_model_info, description, 32, 8);
FIELD(ferrite_model_info, graph_name, 40, 8);
FIELD(ferrite_model_info, graph_description, 48, 8);
FIELD(ferrite_model_info, version, 56, 8);

FIELD(ferrite_port, struct_size, 0, 8);
FIELD(ferrite_port, name, 8, 8);
FIELD(ferrite_port, type, 16, 8);
FIELD(ferrite_port, kind, 24, 4);
FIELD(ferrite_port, dtype, 28, 4);
FIELD(ferrite_port, rank, 32, 4);
FIELD(ferrite_port, shape, 40, 8);
FIELD(ferrite_port, dim_names, 48, 8);
FIELD(ferrite_port, element, 56, 8);
FIELD(ferrite_port, node, 64, 8);
FIELD(ferrite_port, op, 72, 8);
FIELD(ferrite_port, node_index, 80, 8);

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
FIELD(ferrite_run_options, progress, 48, 8);
FIELD(ferrite_run_options, progress_user, 56, 8);
FIELD(ferrite_run_options, application_sync, 64, 8);

FIELD(ferrite_block, axis, 0, 8);
FIELD(ferrite_block, size, 8, 8);

FIELD(ferrite_layout, struct_size, 0, 8);
FIELD(ferrite_layout, dtype, 8, 4);
FIELD(ferrite_layout, rank, 12, 4);
FIELD(ferrite_layout, dims, 16, 128);
FIELD(ferrite_layout, padded_dims, 144, 128);
FIELD(ferrite_layout, padded_offsets, 272, 128);
FIELD(ferrite_layout, offset0, 400, 8);
FIELD(ferrite_layout, strides, 408, 128);
FIELD(ferrite_layout, block_count, 536, 4);
FIELD(ferrite_layout, packing, 540, 4);
FIELD(ferrite_layout, blocks, 544, 192);
FIELD(ferrite_layout, scale_adjust, 736, 4);
FIELD(ferrite_layout, compensation_mask, 740, 4);
FIELD(ferrite_layout, bytes, 744, 8);
FIELD(ferrite_layout, compensation_offset, 752, 8);
FIELD(ferrite_layout, part_count, 760, 8);
FIELD(ferrite_layout, part_bytes, 768, 32);

FIELD(ferrite_attribute, name, 0, 8);
FIELD(ferrite_attribute, kind, 8, 4);
FIELD(ferrite_attribute, values, 16, 8);
FIELD(ferrite_attribute, count, 24, 8);

FIELD(ferrite_node, struct_size, 0, 8);
FIELD(ferrite_node, op, 8, 8);
FIELD(ferrite_node, inputs, 16, 8);
FIELD(ferrite_node, input_count, 24, 8);
FIELD(ferrite_node, outputs, 32, 8);
FIELD(ferrite_node, output_count, 40, 8);
FIELD(ferrite_node, attributes, 48, 8);
FIELD(ferrite_node, attribute_count, 56, 8);
FIELD(ferrite_node, name, 64, 8);
