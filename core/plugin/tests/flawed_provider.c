/* Passes every call on to the provider at the path in WRAPPED, but for the flaw that FLAW names. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/abi/ferrite_provider.h"

typedef ferrite_provider_error* Result;

static const ferrite_host* host;
static const ferrite_provider* wrapped;
static const char* flaw;

static int Has(const char* name) { return strcmp(flaw, name) == 0; }

static Result CountDevices(uint32_t* count) {
  if (Has("no_driver")) return host->make_error(FERRITE_PROVIDER_UNAVAILABLE, "install the driver");
  return wrapped->count_devices(count);
}

static Result DescribeDevice(uint32_t index, ferrite_device_info* info) {
  const Result error = wrapped->describe_device(index, info);
  unsigned features = 0;
  if (sscanf(flaw, "features=%u", &features) == 1) info->features = features;
  if (Has("no_fingerprint")) info->fingerprint[0] = '\0';
  return error;
}

static Result Open(const ferrite_open_info* info, ferrite_device** device) {
  const ferrite_services* services = info->services;
  const char* reason = Has("says_cache_folder") ? services->cache_folder
                                                : services->option(services->self, "plugin.excuse");
  if (reason != NULL) return host->make_error(FERRITE_PROVIDER_UNAVAILABLE, reason);
  return wrapped->open(info, device);
}

static Result Claim(ferrite_device* device, ferrite_bytes node, ferrite_claim* claim) {
  (void)device;
  (void)node;
  claim->answer = FERRITE_CLAIM_NATIVE;
  return NULL;
}

static Result Upload(ferrite_device* device, void* buffer, size_t offset, const void* source,
                     size_t size) {
  return wrapped->upload(device, buffer, Has("ignores_upload_offset") ? 0 : offset, source, size);
}

static Result Submit(ferrite_context* context, const ferrite_submission* submission) {
  ferrite_submission changed = *submission;
  if (Has("ignores_cancel")) changed.cancelled = NULL;
  if (Has("crashes")) abort();
  return wrapped->submit(context, &changed);
}

static Result Wait(ferrite_context* context, ferrite_fault* fault) {
  const Result error = wrapped->wait(context, fault);
  if (Has("blames_first_step") && fault->step > 0) fault->step = 0;
  return error;
}

static void AbortingTimings(ferrite_context* context, uint64_t* nanoseconds, size_t step_count) {
  (void)context;
  (void)nanoseconds;
  (void)step_count;
  abort();
}

const ferrite_provider* ferrite_provider_entry(const ferrite_host* given) {
  static ferrite_provider table;
  const void* address = dlsym(dlopen(getenv("WRAPPED"), RTLD_NOW), "ferrite_provider_entry");
  ferrite_provider_entry_function entry;
  memcpy(&entry, &address, sizeof(entry));
  host = given;
  wrapped = entry(host);
  flaw = getenv("FLAW");
  if (Has("refuses_host")) return NULL;

  table = *wrapped;
  table.name = "flawed";
  table.count_devices = CountDevices;
  table.describe_device = DescribeDevice;
  table.open = Open;
  table.submit = Has("no_submit") ? NULL : Submit;
  table.wait = Wait;
  if (table.upload != NULL) table.upload = Upload;
  if (Has("claims_everything")) table.claim = Claim;
  if (Has("next_major")) ++table.abi_major;
  if (Has("next_minor")) ++table.abi_minor;
  /* What lies beyond an older table must never be called. */
  if (Has("older_table") || Has("aborts_in_timings")) table.timings = AbortingTimings;
  if (Has("older_table")) table.struct_size = offsetof(ferrite_provider, timings);
  if (Has("cut_table")) table.struct_size = offsetof(ferrite_provider, wait);
  return &table;
}
