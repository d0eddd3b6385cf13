#include "fuzz/babbler.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "api/abi/steps_generated.h"

namespace {

const ferrite_host* host = nullptr;
std::span<const uint8_t> replies;

// Zero once the bytes have run out.
uint8_t Byte() {
  if (replies.empty()) return 0;
  const uint8_t byte = replies.front();
  replies = replies.subspan(1);
  return byte;
}

// Mostly small, so that some replies are plausible.
int64_t Number() {
  constexpr uint8_t kNegative = 0xF0;
  const uint8_t first = Byte();
  if (first < kNegative) return first;
  if (first < 0xFF) return kNegative - first - 1;
  uint64_t bits = 0;
  for (int k = 0; k < 8; ++k) bits = bits << 8 | Byte();
  return static_cast<int64_t>(bits);
}

template <typename Field>
void Fill(Field& field) {
  field = static_cast<Field>(Number());
}

// It need not end with a zero.
template <size_t kSize>
void Fill(char (&text)[kSize]) {
  std::memset(text, Byte(), kSize);
}

template <typename... Fields>
void FillAll(Fields&... fields) {
  (Fill(fields), ...);
}

ferrite_provider_error* Outcome() {
  return Byte() < 0xF8
             ? nullptr
             : host->make_error(static_cast<int32_t>(Number()), Byte() != 0 ? "\xFF%s" : nullptr);
}

void FillRequests(std::span<ferrite_layout_request> requests) {
  for (ferrite_layout_request& request : requests) {
    Fill(request.kind);
    if (request.kind == FERRITE_LAYOUT_ROW_MAJOR) continue;
    FillAll(request.unit_axis, request.order[0], request.order[1], request.order[2],
            request.order[3]);
    if (request.kind != FERRITE_LAYOUT_PACKED) continue;
    FillAll(request.packed_bytes, request.packing, request.digit_count, request.first);
    for (int64_t k = 0; k < std::min<int64_t>(request.digit_count, FERRITE_PROVIDER_MAX_DIGITS);
         ++k) {
      FillAll(request.digits[k].axis, request.digits[k].unit, request.digits[k].stride);
    }
  }
}

ferrite_provider_error* Claim(ferrite_device* /*device*/, ferrite_bytes node,
                              ferrite_claim* claim) {
  const auto& offered = *flatbuffers::GetRoot<ferrite::abi::Node>(node.data);
  FillAll(claim->answer, claim->reason);
  if (claim->answer == FERRITE_CLAIM_NATIVE) {
    Fill(claim->takes_epilogue);
    FillRequests({claim->inputs, offered.inputs()->size()});
    FillRequests({claim->outputs, offered.outputs()->size()});
  }
  return Outcome();
}

template <typename Handle>
ferrite_provider_error* Create(Handle** handle) {
  ferrite_provider_error* error = Outcome();
  // A leak checker then sees whether the host releases each.
  if (error == nullptr) *handle = static_cast<Handle*>(std::malloc(1));
  return error;
}

ferrite_provider Table() {
  return {
      .struct_size = sizeof(ferrite_provider),
      .abi_major = FERRITE_PROVIDER_ABI_MAJOR,
      .name = "babbler",
      .count_devices =
          [](uint32_t* count) {
            *count = static_cast<uint32_t>(Number()) + 1;
            return Outcome();
          },
      .describe_device =
          [](uint32_t, ferrite_device_info* info) {
            FillAll(info->name, info->fingerprint, info->kind, info->kernel_language,
                    info->features, info->max_bindings, info->max_buffer_bytes);
            info->kernel_language ^= FERRITE_KERNEL_LANGUAGE_VERSION;
            return Outcome();
          },
      .open = [](const ferrite_open_info*, ferrite_device** device) { return Create(device); },
      .close = [](ferrite_device* device) { std::free(device); },
      .claim = Claim,
      .pack = [](ferrite_device*, ferrite_bytes, int32_t, const void*, void*) { return Outcome(); },
      .compile = [](ferrite_device*, ferrite_bytes,
                    ferrite_program** program) { return Create(program); },
      .release_program = [](ferrite_program* program) { std::free(program); },
      .allocate = [](ferrite_device*, size_t, void** buffer) { return Create(buffer); },
      .release_buffer = [](ferrite_device*, void* buffer) { std::free(buffer); },
      .upload = [](ferrite_device*, void*, size_t, const void*, size_t) { return Outcome(); },
      .download =
          [](ferrite_device*, void*, size_t, void* destination, size_t size) {
            const int64_t number = Number();
            std::memset(destination, 0, size);
            std::memcpy(destination, &number, std::min(size, sizeof(number)));
            return Outcome();
          },
      .create_context = [](ferrite_program*, ferrite_context** context) { return Create(context); },
      .release_context = [](ferrite_context* context) { std::free(context); },
      .submit = [](ferrite_context*, const ferrite_submission*) { return Outcome(); },
      .wait =
          [](ferrite_context*, ferrite_fault* fault) {
            if (Byte() >= 0x80) FillAll(fault->step, fault->check, fault->value);
            return Outcome();
          },
  };
}

}  // namespace

void SetReplies(std::span<const uint8_t> bytes) { replies = bytes; }

const ferrite_provider* ferrite_provider_entry(const ferrite_host* given) {
  static const ferrite_provider table = Table();
  host = given;
  return &table;
}
