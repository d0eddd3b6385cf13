/* Ferrite, an ONNX inference runtime. C99.
 *
 * Errors. A function that can fail returns null, or an error that the caller releases. When it
 * fails, it has changed none of its results.
 *
 * Handles are reference-counted. One that a function makes starts with a single reference, which is
 * the caller's. Each keeps alive what it needs, so they may be released in any order, and releasing
 * null does nothing. Every function may be called from any thread.
 *
 * Structs that begin with `struct_size` only ever grow at their end. Zero one, and set that field
 * to its `sizeof`; zero is the default of every other field. Numbers in enumerations are never
 * reused, and later versions may add more.
 *
 * Text and paths are UTF-8. */
#ifndef FERRITE_H_
#define FERRITE_H_

#include <stddef.h>
#include <stdint.h>

#if !defined(_WIN32)
#define FERRITE_API __attribute__((visibility("default")))
#elif defined(ferrite_EXPORTS)
#define FERRITE_API __declspec(dllexport)
#else
#define FERRITE_API __declspec(dllimport)
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* For example "0.1.0". */
FERRITE_API const char* ferrite_version(void);

/* ---- Errors ---- */

typedef struct ferrite_error ferrite_error;

enum {
  FERRITE_OK = 0,
  FERRITE_ERROR_INVALID = 1,     /* The model, an input or an option breaks a rule. */
  FERRITE_ERROR_UNSUPPORTED = 2, /* The request is valid, but Ferrite cannot serve it. */
  FERRITE_ERROR_NOT_FOUND = 3,
  FERRITE_ERROR_EXHAUSTED = 4,   /* Memory, the memory budget or a limit would be passed. */
  FERRITE_ERROR_UNAVAILABLE = 5, /* A provider, its driver or its device cannot be used. */
  FERRITE_ERROR_CANCELLED = 6,
  FERRITE_ERROR_DEADLINE = 7,
  FERRITE_ERROR_INTERNAL = 8
};

/* For null, these give FERRITE_OK and "". The message lives as long as the error. */
FERRITE_API int32_t ferrite_error_code(const ferrite_error* error);
FERRITE_API const char* ferrite_error_message(const ferrite_error* error);
FERRITE_API void ferrite_error_release(ferrite_error* error);
/* For a custom operator to return. The message is copied. It is never null. */
FERRITE_API ferrite_error* ferrite_error_create(int32_t code, const char* message);

/* ---- Bytes and text that the library returns ---- */

typedef struct ferrite_blob ferrite_blob;

/* A zero byte follows the data, and is not counted in its size. */
FERRITE_API const char* ferrite_blob_data(const ferrite_blob* blob);
FERRITE_API size_t ferrite_blob_size(const ferrite_blob* blob);
FERRITE_API void ferrite_blob_retain(ferrite_blob* blob);
FERRITE_API void ferrite_blob_release(ferrite_blob* blob);

/* ---- Values ---- */

/* What a model takes and gives. */
typedef struct ferrite_value ferrite_value;

/* An optional that has an element is simply that element, as an input and as a result. So a value
 * of the kind FERRITE_VALUE_OPTIONAL is always empty. */
enum {
  FERRITE_VALUE_TENSOR = 1,
  FERRITE_VALUE_SEQUENCE = 2,
  FERRITE_VALUE_MAP = 3,
  FERRITE_VALUE_OPTIONAL = 4
};

/* Element types. The numbers are ONNX's. A bool is one byte, 0 or 1. An element of fewer than eight
 * bits is the low bits of a byte of its own, whose other bits mean nothing. */
enum {
  FERRITE_FLOAT32 = 1,
  FERRITE_UINT8 = 2,
  FERRITE_INT8 = 3,
  FERRITE_UINT16 = 4,
  FERRITE_INT16 = 5,
  FERRITE_INT32 = 6,
  FERRITE_INT64 = 7,
  FERRITE_STRING = 8,
  FERRITE_BOOL = 9,
  FERRITE_FLOAT16 = 10,
  FERRITE_FLOAT64 = 11,
  FERRITE_UINT32 = 12,
  FERRITE_UINT64 = 13,
  FERRITE_BFLOAT16 = 16,
  FERRITE_FLOAT8E4M3FN = 17,
  FERRITE_FLOAT8E4M3FNUZ = 18,
  FERRITE_FLOAT8E5M2 = 19,
  FERRITE_FLOAT8E5M2FNUZ = 20,
  FERRITE_UINT4 = 21,
  FERRITE_INT4 = 22,
  FERRITE_FLOAT4E2M1 = 23,
  FERRITE_FLOAT8E8M0 = 24,
  FERRITE_UINT2 = 25,
  FERRITE_INT2 = 26,
  FERRITE_FLOAT6E2M3 = 27,
  FERRITE_FLOAT6E3M2 = 28
};

/* An element of type FERRITE_STRING. It may hold zero bytes. In one that the library returns, a
 * zero byte follows the data. */
typedef struct ferrite_string {
  const char* data;
  size_t size;
} ferrite_string;

/* For example "float32". */
FERRITE_API const char* ferrite_dtype_name(int32_t dtype);
/* The bits that one element takes in memory, or 0 for a type that is not supported. */
FERRITE_API size_t ferrite_dtype_bits(int32_t dtype);

FERRITE_API int32_t ferrite_value_kind(const ferrite_value* value);
FERRITE_API void ferrite_value_retain(ferrite_value* value);
FERRITE_API void ferrite_value_release(ferrite_value* value);

/* A value from and to ONNX's `.pb` form. The bytes do not tell which message they are, so `kind`
 * does; take it from the port. As FERRITE_VALUE_OPTIONAL, a value of any kind is wrapped or
 * unwrapped. `name` may be null. */
FERRITE_API ferrite_error* ferrite_value_decode(int32_t kind, const void* bytes, size_t size,
                                                ferrite_value** value, ferrite_blob** name);
FERRITE_API ferrite_error* ferrite_value_encode(int32_t kind, const ferrite_value* value,
                                                const char* name, ferrite_blob** bytes);

/* ---- Tensors ---- */

typedef struct ferrite_tensor_info {
  size_t struct_size;
  int32_t dtype;
  int32_t rank;
  const int64_t* shape;
  const int64_t* strides; /* In elements, of any sign. Null means dense and row-major. */
  void* data;             /* The first element, aligned to its own size. */
} ferrite_tensor_info;

/* Makes a dense tensor that owns its memory: a copy of `info->data`, or zeros if that is null.
 * Strings are copied with their text, must be dense, and never change afterwards. */
FERRITE_API ferrite_error* ferrite_tensor_create(const ferrite_tensor_info* info,
                                                 ferrite_value** tensor);
/* Wraps `info->data` without copying. It must outlive every use of the tensor, and is written only
 * when the tensor is bound as an output. The shape and strides are copied. Not for strings. */
FERRITE_API ferrite_error* ferrite_tensor_borrow(const ferrite_tensor_info* info,
                                                 ferrite_value** tensor);
/* Fills in `info`, whose `struct_size` the caller has set. Its pointers live as long as the tensor.
 * The strides are null whenever the tensor is dense, and the data when it is on a device. */
FERRITE_API ferrite_error* ferrite_tensor_describe(const ferrite_value* tensor,
                                                   ferrite_tensor_info* info);
/* The name of the provider in whose device memory the tensor lies, or null for the host. It lives
 * as long as the tensor. A device tensor is dense, keeps its device open, and never changes unless
 * it was imported. */
FERRITE_API const char* ferrite_tensor_provider(const ferrite_value* tensor);
/* Makes a dense copy on the host, from wherever the tensor is. */
FERRITE_API ferrite_error* ferrite_tensor_download(const ferrite_value* tensor,
                                                   ferrite_value** copy);
/* Makes a dense host copy of another type. Floats become integers by truncating and saturating, and
 * integers wrap. Floats of eight bits or fewer saturate. */
FERRITE_API ferrite_error* ferrite_tensor_convert(const ferrite_value* tensor, int32_t dtype,
                                                  ferrite_value** converted);

/* DLPack 1.x, for tensors on the host. Neither function copies the elements. */
struct DLManagedTensorVersioned;

/* On success the tensor owns `managed`, and calls its deleter once the elements are no longer used.
 * One that is flagged read-only cannot be bound as an output. */
FERRITE_API ferrite_error* ferrite_tensor_from_dlpack(struct DLManagedTensorVersioned* managed,
                                                      ferrite_value** tensor);
/* The caller calls the deleter of `managed`, which keeps the elements unless they were borrowed. */
FERRITE_API ferrite_error* ferrite_tensor_to_dlpack(const ferrite_value* tensor,
                                                    struct DLManagedTensorVersioned** managed);

/* ---- Layouts ---- */

#define FERRITE_MAX_RANK 16
#define FERRITE_MAX_BLOCKS 12
#define FERRITE_MAX_PARTS 4

typedef struct ferrite_block {
  int64_t axis;
  int64_t size;
} ferrite_block;

enum {
  FERRITE_PACKING_NONE = 0,
  /* Recurrent weights of dims [layers, directions, inputs, gates, outputs]. It is opaque: the
   * library fills in all but `dtype`, `rank` and `dims`, and only a reorder makes such a buffer. */
  FERRITE_PACKING_RNN = 1,
  /* Float32 convolution weights of dims [outputs, inputs, 3, 3], transformed for Winograd's
   * F(2x2, 3x3) or F(4x4, 3x3). Likewise opaque, but `scale_adjust` is read, and `blocks` tells how
   * the outputs are blocked. */
  FERRITE_PACKING_WINOGRAD_2X2 = 2,
  FERRITE_PACKING_WINOGRAD_4X4 = 3
};

/* A memory descriptor: where the elements of a tensor lie in a buffer. To find one, add
 * `padded_offsets` to its index. Go through the blocks from the last to the first: index[axis] %
 * size is the position in that block, which counts for the product of the later sizes, and
 * index[axis] is then divided by size. Add `offset0`, and index[axis] * strides[axis] for each
 * axis. All of these count elements. Rank and blocks together are at most FERRITE_MAX_RANK. */
typedef struct ferrite_layout {
  size_t struct_size;
  int32_t dtype;
  int32_t rank;
  int64_t dims[FERRITE_MAX_RANK];
  /* The sizes as stored. Padding holds zeros. 0 means the least whole blocks that will do. */
  int64_t padded_dims[FERRITE_MAX_RANK];
  int64_t padded_offsets[FERRITE_MAX_RANK];
  int64_t offset0;
  int64_t strides[FERRITE_MAX_RANK]; /* Not negative. */
  int32_t block_count;
  int32_t packing;
  ferrite_block blocks[FERRITE_MAX_BLOCKS];
  /* What weights carry along. A reorder multiplies them by `scale_adjust`, where 0 means 1. With a
   * mask of axes, int8 weights are followed by a row-major int32 for each padded position on those
   * axes: -128 times the sum over the others. */
  float scale_adjust;
  uint32_t compensation_mask;

  /* The library fills in the rest, and never reads it. */
  uint64_t bytes;               /* That a buffer needs, from its start. */
  uint64_t compensation_offset; /* In bytes. */
  uint64_t part_count;          /* Of a packing: the pieces that are computed separately. */
  uint64_t part_bytes[FERRITE_MAX_PARTS];
} ferrite_layout;

/* These three fill in a layout whose `struct_size` the caller has set.
 *
 * A format lists the axes from the outermost, in capitals if they are blocked, and then the blocks:
 * "nhwc", "nChw8c", "OIhw4i16o4i", or with a, b, c for the axes, "aBcd8b". Null is row-major, and
 * "rnn_packed", "winograd_2x2" and "winograd_4x4" are the packings. */
FERRITE_API ferrite_error* ferrite_layout_from_format(int32_t dtype, int32_t rank,
                                                      const int64_t* dims, const char* format,
                                                      ferrite_layout* layout);
/* Checks a layout that the caller has written or changed, and fills in what follows from it. */
FERRITE_API ferrite_error* ferrite_layout_complete(ferrite_layout* layout);
/* Describes the window of `dims` that starts at `origin`, in the same buffer. One that would cut a
 * block is FERRITE_ERROR_UNSUPPORTED. Results that are bound to windows of one buffer are joined
 * with no Concat. */
FERRITE_API ferrite_error* ferrite_layout_view(const ferrite_layout* whole, const int64_t* origin,
                                               const int64_t* dims, ferrite_layout* view);

/* Wraps `buffer` without copying, as ferrite_tensor_borrow does. As an input or a bound output of a
 * run, its layout becomes part of the compiled code. Every other function takes a dense copy, and
 * ferrite_tensor_describe gives no data. */
FERRITE_API ferrite_error* ferrite_tensor_borrow_layout(const ferrite_layout* layout, void* buffer,
                                                        ferrite_value** tensor);

/* ---- Sequences, maps and optionals. None of them ever changes. ---- */

/* The items are tensors of one element type, on the host or on devices, or else maps. The sequence
 * shares their elements. */
FERRITE_API ferrite_error* ferrite_sequence_create(ferrite_value* const* items, size_t count,
                                                   ferrite_value** sequence);
/* 0 for a value of another kind. */
FERRITE_API size_t ferrite_sequence_size(const ferrite_value* sequence);
/* Gives a new handle, which shares the item's elements. */
FERRITE_API ferrite_error* ferrite_sequence_at(const ferrite_value* sequence, size_t index,
                                               ferrite_value** item);

/* Copies two one-dimensional tensors of one length. The keys are int64 or strings, and differ. */
FERRITE_API ferrite_error* ferrite_map_create(const ferrite_value* keys,
                                              const ferrite_value* values, ferrite_value** map);
/* Gives copies of those two tensors. */
FERRITE_API ferrite_error* ferrite_map_entries(const ferrite_value* map, ferrite_value** keys,
                                               ferrite_value** values);

FERRITE_API ferrite_error* ferrite_optional_create_empty(ferrite_value** optional);

/* ---- Environments ---- */

/* Where providers are found and where messages go. Wherever one is taken, null means the default:
 * the providers beside the library, and no messages. */
typedef struct ferrite_environment ferrite_environment;

enum {
  FERRITE_LOG_VERBOSE = 0,
  FERRITE_LOG_INFO = 1,
  FERRITE_LOG_WARNING = 2,
  FERRITE_LOG_ERROR = 3
};

typedef struct ferrite_environment_options {
  size_t struct_size;
  const char* const* provider_folders; /* Searched in order, before the library's own folder. */
  size_t provider_folder_count;
  /* Called from any thread, until the environment and its sessions have been released. */
  void (*log)(void* user, int32_t severity, const char* message);
  void* log_user;
} ferrite_environment_options;

FERRITE_API ferrite_error* ferrite_environment_create(const ferrite_environment_options* options,
                                                      ferrite_environment** environment);
/* JSON: each provider that was found, with its devices or the reason that it cannot be used. */
FERRITE_API ferrite_error* ferrite_environment_providers(const ferrite_environment* environment,
                                                         ferrite_blob** json);
FERRITE_API void ferrite_environment_retain(ferrite_environment* environment);
FERRITE_API void ferrite_environment_release(ferrite_environment* environment);

/* ---- Progress and cancellation ---- */

/* Once triggered, it stops every load and run that was or will be given it, at the next step. */
typedef struct ferrite_cancel ferrite_cancel;

FERRITE_API ferrite_error* ferrite_cancel_create(ferrite_cancel** cancel);
/* Safe in a signal handler. */
FERRITE_API void ferrite_cancel_trigger(ferrite_cancel* cancel);
FERRITE_API void ferrite_cancel_retain(ferrite_cancel* cancel);
FERRITE_API void ferrite_cancel_release(ferrite_cancel* cancel);

/* Called on the calling thread as `fraction` rises from 0 to 1, at most once for each hundredth.
 * `stage` is a few words to show, such as "compiling". It must not use the session. */
typedef void (*ferrite_progress)(void* user, const char* stage, double fraction);

/* ---- Attributes and custom operators ---- */

enum {
  FERRITE_ATTRIBUTE_INT = 1,     /* `values` points to an int64_t, */
  FERRITE_ATTRIBUTE_FLOAT = 2,   /* to a float, */
  FERRITE_ATTRIBUTE_STRING = 3,  /* to text that ends with a zero byte, */
  FERRITE_ATTRIBUTE_INTS = 4,    /* to `count` of int64_t, */
  FERRITE_ATTRIBUTE_FLOATS = 5,  /* of float, */
  FERRITE_ATTRIBUTE_STRINGS = 6, /* or of const char*, */
  FERRITE_ATTRIBUTE_TENSOR = 7,  /* to a ferrite_value, */
  FERRITE_ATTRIBUTE_GRAPH = 8    /* or to a ferrite_graph, which may name this graph's values. */
};

typedef struct ferrite_attribute {
  const char* name;
  int32_t kind;
  const void* values;
  size_t count;
} ferrite_attribute;

/* All that it points to is valid only during the call. */
typedef struct ferrite_custom_call {
  size_t struct_size;
  const char* node;                    /* Its name in the model. */
  int32_t opset;                       /* Of the operator's domain. */
  const ferrite_attribute* attributes; /* Of any kind but a graph. A string's count is its bytes. */
  size_t attribute_count;
  /* Null where the node omits one. Tensors are dense, on the host, and must not be written. */
  ferrite_value* const* inputs;
  size_t input_count;
  /* Null at first. Put a value in each, whose reference Ferrite takes over even after a failure. A
   * tensor from ferrite_tensor_create is used as it is, and any other value is copied. */
  ferrite_value** outputs;
  size_t output_count;
} ferrite_custom_call;

/* An operator that the application computes on the host. Its results may have any type and shape.
 */
typedef struct ferrite_custom_operator {
  const char* op; /* With its domain, as in "com.example.Blur". It replaces any other definition. */
  /* Called on the thread of each run, so calls may overlap, until the session has been released. */
  ferrite_error* (*run)(void* user, const ferrite_custom_call* call);
  void* user;
} ferrite_custom_operator;

/* ---- Sessions ---- */

/* A loaded model. It keeps no reference to the file, the bytes or the options it was made from,
 * except that the file of a plan stays mapped unless `copy_plan` is 1. */
typedef struct ferrite_session ferrite_session;

typedef struct ferrite_entry {
  const char* key;
  const char* value;
} ferrite_entry;

typedef struct ferrite_session_options {
  size_t struct_size;
  const ferrite_environment* environment;
  /* An unknown key is an error. These are the common ones; docs/c-api.md has all.
   *   threads        how many a run may use; 0, the default, is one for each processor
   *   provider       NAME_OR_PATH[:DEVICE] or "auto"; repeat it, in priority order; default "cpu"
   *   no_fallback    1 to use only the providers that were named
   *   optimise       0 to run the graph as it was written
   *   memory_budget  bytes, with an optional K, M or G
   *   max_isa        the newest instruction set to use, such as "avx2"
   *   cache_dir      a folder in which plans are kept, so that the next start is quick
   *   trust_plan     1 to run the compiled code in a plan, instead of compiling it again
   *   extra_output   the name of any value in the graph, which becomes a further output
   *   dim.NAME       fixes the dimension NAME, as in "4"
   *   shape.NAME     fixes the shape of the input NAME, as in "1x3x224x224" */
  const ferrite_entry* entries;
  size_t entry_count;
  /* These three serve the load alone. Its last fraction is 1. */
  const ferrite_cancel* cancel;
  ferrite_progress progress;
  void* progress_user;
  const ferrite_custom_operator* custom_operators;
  size_t custom_operator_count;
  /* Null, or the application's own device, for the first `provider` to run on. That provider
   * defines the struct: see ferrite_vulkan.h, ferrite_d3d12.h and docs/gpu-interop.md. */
  const void* application_device;
} ferrite_session_options;

/* Opens an ONNX model or a plan. `options` may be null. A model whose input shapes are all fixed is
 * compiled at once, and any other in its first run. */
FERRITE_API ferrite_error* ferrite_session_open(const char* path,
                                                const ferrite_session_options* options,
                                                ferrite_session** session);
/* External data is looked for under `data_folder`, and refused if that is null. */
FERRITE_API ferrite_error* ferrite_session_open_memory(const void* bytes, size_t size,
                                                       const char* data_folder,
                                                       const ferrite_session_options* options,
                                                       ferrite_session** session);
/* Writes a plan: the model, and all that the session has compiled so far. A failure leaves an
 * earlier file whole. */
FERRITE_API ferrite_error* ferrite_session_save(ferrite_session* session, const char* path);
/* Frees the memory that is kept for later runs. Weights and compiled code stay, and so does what
 * runs in progress hold. */
FERRITE_API ferrite_error* ferrite_session_trim(ferrite_session* session);
FERRITE_API void ferrite_session_retain(ferrite_session* session);
FERRITE_API void ferrite_session_release(ferrite_session* session);

/* An input or an output as the model declares it. For an output, the shape is only a hint. An extra
 * output is declared nowhere: it counts as a tensor with a dtype of 0 and a rank of -1. */
typedef struct ferrite_port {
  size_t struct_size;
  const char* name;
  const char* type; /* For example "float32[batch,3,224,224]" or "sequence<map<int64,float32>>". */
  int32_t kind;
  int32_t dtype;                /* Of a tensor, or of a map's keys. Otherwise 0. */
  int32_t rank;                 /* -1 when it is unknown. */
  const int64_t* shape;         /* -1 for a size that is not fixed. */
  const char* const* dim_names; /* "" for a size without a name. */
  /* The type of a sequence's items, a map's values or an optional's element. Null for a tensor. */
  const struct ferrite_port* element;
  /* The name and the operator of the node that makes an output. Otherwise "". */
  const char* node;
  const char* op;
  /* Its place among the nodes, each of which comes after those that it reads. Otherwise -1. */
  int64_t node_index;
} ferrite_port;

/* What these return lives as long as the session, and is null for an index beyond the count. */
FERRITE_API size_t ferrite_session_input_count(const ferrite_session* session);
FERRITE_API const ferrite_port* ferrite_session_input(const ferrite_session* session, size_t index);
FERRITE_API size_t ferrite_session_output_count(const ferrite_session* session);
FERRITE_API const ferrite_port* ferrite_session_output(const ferrite_session* session,
                                                       size_t index);
/* The initializers that the model lists as inputs too. A run may replace any of them, by name. */
FERRITE_API size_t ferrite_session_initializer_count(const ferrite_session* session);
FERRITE_API const ferrite_port* ferrite_session_initializer(const ferrite_session* session,
                                                            size_t index);
FERRITE_API size_t ferrite_session_metadata_count(const ferrite_session* session);
FERRITE_API const ferrite_entry* ferrite_session_metadata(const ferrite_session* session,
                                                          size_t index);

/* What the model says of itself, apart from its metadata. Text that it lacks is "". */
typedef struct ferrite_model_info {
  size_t struct_size;
  const char* producer_name;
  const char* producer_version;
  const char* domain;
  const char* description;
  const char* graph_name;
  const char* graph_description;
  int64_t version;
} ferrite_model_info;

/* It lives as long as the session. */
FERRITE_API const ferrite_model_info* ferrite_session_model_info(const ferrite_session* session);

typedef struct ferrite_shape {
  const int64_t* sizes;
  size_t rank;
} ferrite_shape;

struct ferrite_run_options;

/* Compiles for one shape of each input, in the graph's order. `shapes` may be null when they are
 * all fixed. That of a sequence or a map is ignored, and an optional is taken to have its element.
 * Unless `json` is null, it receives each node's provider, the steps and the memory. Of
 * `options`, which may be null, it takes the cancel, the deadline and the progress. */
FERRITE_API ferrite_error* ferrite_session_prepare(ferrite_session* session,
                                                   const struct ferrite_run_options* options,
                                                   const ferrite_shape* shapes, size_t shape_count,
                                                   ferrite_blob** json);

/* The layout in which the input or output `name` crosses with the least work, when the inputs have
 * `shapes`, which are as above. The caller has set the layout's `struct_size`. */
FERRITE_API ferrite_error* ferrite_session_preferred_layout(ferrite_session* session,
                                                            const ferrite_shape* shapes,
                                                            size_t shape_count, const char* name,
                                                            ferrite_layout* layout);

typedef struct ferrite_counters {
  size_t struct_size;
  uint64_t graph_compilations;  /* Of the graph, or of a part of it. */
  uint64_t device_compilations; /* Pieces of machine code or pipelines. */
  /* Copied to and from the own memory of the session's devices, weights included. */
  uint64_t uploaded_bytes;
  uint64_t downloaded_bytes;
  /* The rest count what GPUs have done. */
  uint64_t device_allocations; /* Of the driver's memory or command lists. */
  uint64_t device_recordings;  /* Runs of a partition whose commands could not be replayed. */
  uint64_t device_submissions;
  uint64_t device_waits; /* For a GPU to finish a partition. */
} ferrite_counters;

/* Fills in `counters`, whose `struct_size` the caller has set. */
FERRITE_API ferrite_error* ferrite_session_counters(const ferrite_session* session,
                                                    ferrite_counters* counters);

/* Gives a tensor with the same elements in the memory of the session's first provider, which may be
 * the host's. */
FERRITE_API ferrite_error* ferrite_session_upload(ferrite_session* session,
                                                  const ferrite_value* tensor,
                                                  ferrite_value** uploaded);

/* Wraps a part of the application's own buffer as a dense tensor, without copying. The session was
 * opened with `application_device`, and `buffer` is a struct that the same provider defines. The
 * tensor is an input or a bound output of this session's runs, between which its elements may
 * change. */
FERRITE_API ferrite_error* ferrite_session_import_buffer(ferrite_session* session,
                                                         const void* buffer, int32_t dtype,
                                                         int32_t rank, const int64_t* shape,
                                                         ferrite_value** tensor);

/* ---- Runs ---- */

typedef struct ferrite_step_time {
  size_t struct_size;
  const char* name;
  const char* provider;
  uint64_t nanoseconds;
} ferrite_step_time;

typedef struct ferrite_run_options {
  size_t struct_size;
  const ferrite_cancel* cancel;
  double deadline_seconds; /* Counted from the call. 0 means none. */
  /* Called for each step in order, on the calling thread, just before a successful run returns.
   * `step` is valid only during the call. */
  void (*profile)(void* user, const ferrite_step_time* step);
  void* profile_user;
  /* Null, or a flag for each element of `outputs`. A result whose flag is set stays on the device
   * that computed it, if that has memory of its own. Its element of `outputs` must be null. */
  const uint8_t* keep_on_device;
  /* Called only when the run has to compile, from 0 to 1 for each part of the model that it does.
   */
  ferrite_progress progress;
  void* progress_user;
  /* Null, or what to wait for before the run starts and to signal when it ends, even in failure.
   * The provider that took `application_device` defines the struct. */
  const void* application_sync;
} ferrite_run_options;

/* Runs the model once. Runs may overlap, and one that fails leaves the session usable. `options`
 * may be null. A null list of names means all the inputs or outputs, in the graph's order.
 *
 * A run that has begun keeps its session and its cancel alive, even if they are released.
 *
 * An input may be a device tensor. One from another session is copied through the host. An optional
 * input that is null or not given is empty.
 *
 * Each element of `outputs` must be initialised. One that is null receives a new value, whose
 * tensors are dense and share host memory with nothing. Any other is a host or imported tensor of
 * numbers with the result's type and shape, and the result is written into it. It may share memory
 * with any input, but not with another output. When a cache's past and present have the same
 * address and strides, only the new rows are written, and a run that fails may have changed those,
 * or any imported output. */
FERRITE_API ferrite_error* ferrite_session_run(ferrite_session* session,
                                               const ferrite_run_options* options,
                                               const char* const* input_names,
                                               ferrite_value* const* inputs, size_t input_count,
                                               const char* const* output_names,
                                               ferrite_value** outputs, size_t output_count);

/* ---- Reorders ---- */

/* Copies between two layouts of equal dims, on the providers that its options name. It converts the
 * type too: a float becomes an integer by rounding to even and saturating, and an integer wraps. */
typedef struct ferrite_reorder ferrite_reorder;

FERRITE_API ferrite_error* ferrite_reorder_create(const ferrite_layout* from,
                                                  const ferrite_layout* to,
                                                  const ferrite_session_options* options,
                                                  ferrite_reorder** reorder);
/* The buffers are on the host, and may overlap. Only the elements, the padding and the compensation
 * of `to` are written. Runs may overlap. */
FERRITE_API ferrite_error* ferrite_reorder_run(const ferrite_reorder* reorder, const void* from,
                                               void* to);
FERRITE_API void ferrite_reorder_retain(ferrite_reorder* reorder);
FERRITE_API void ferrite_reorder_release(ferrite_reorder* reorder);

/* ---- Graphs made in code ---- */

/* Values are known by their names, and nodes may be added in any order. A graph copies all that it
 * is given, and is checked when a session opens it. One thread changes it at a time. */
typedef struct ferrite_graph ferrite_graph;

typedef struct ferrite_node {
  size_t struct_size;
  const char* op;            /* "Conv". Another domain is a prefix, as in "ai.ferrite.FloorMod". */
  const char* const* inputs; /* "" omits an optional one, here and in `outputs`. */
  size_t input_count;
  const char* const* outputs;
  size_t output_count;
  const ferrite_attribute* attributes;
  size_t attribute_count;
  const char* name; /* For messages and options. May be null. */
} ferrite_node;

/* `opset` is that of ONNX's own operators. Name the one that you wrote for: 0 means the newest,
 * which changes from release to release. */
FERRITE_API ferrite_error* ferrite_graph_create(int32_t opset, ferrite_graph** graph);
/* A size of -1 may vary from run to run, and a rank of -1 allows any shape. */
FERRITE_API ferrite_error* ferrite_graph_add_input(ferrite_graph* graph, const char* name,
                                                   int32_t dtype, int32_t rank,
                                                   const int64_t* shape);
/* Weights belong here: they are packed once, and an input in every run. */
FERRITE_API ferrite_error* ferrite_graph_add_constant(ferrite_graph* graph, const char* name,
                                                      const ferrite_value* tensor);
FERRITE_API ferrite_error* ferrite_graph_add_node(ferrite_graph* graph, const ferrite_node* node);
FERRITE_API ferrite_error* ferrite_graph_add_output(ferrite_graph* graph, const char* name);
FERRITE_API void ferrite_graph_retain(ferrite_graph* graph);
FERRITE_API void ferrite_graph_release(ferrite_graph* graph);

FERRITE_API ferrite_error* ferrite_session_open_graph(const ferrite_graph* graph,
                                                      const ferrite_session_options* options,
                                                      ferrite_session** session);
/* A session of one node. `dtypes` has an entry for each of the node's inputs. Those that it names
 * are the session's, once each and of any shape, and so are its outputs. */
FERRITE_API ferrite_error* ferrite_session_open_operator(int32_t opset, const ferrite_node* node,
                                                         const int32_t* dtypes,
                                                         const ferrite_session_options* options,
                                                         ferrite_session** session);

#ifdef __cplusplus
}
#endif

#endif /* FERRITE_H_ */
