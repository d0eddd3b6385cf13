#include "apps/onnx-run/conform/subject.h"

#include <algorithm>
#include <thread>

#include "absl/strings/numbers.h"
#include "core/kernel/serialise.h"
#include "core/plugin/loader.h"

namespace ferrite::conform {
namespace {

constexpr int kWorkers = 3;

void ParallelFor(void*, int64_t count, ferrite_task task, void* closure) {
  const auto run_share = [=](int worker) {
    const auto start = [&](int share) { return (count * share + kWorkers - 1) / kWorkers; };
    for (int64_t k = start(worker); k < start(worker + 1); ++k) task(closure, k, worker);
  };
  std::vector<std::jthread> helpers;
  for (int worker = 1; worker < kWorkers && count > 1; ++worker)
    helpers.emplace_back(run_share, worker);
  run_share(0);
}

const char* FindOption(void* request, const char* key) {
  const char* last = nullptr;
  for (const auto& [name, value] : static_cast<const Request*>(request)->options) {
    if (name == key) last = value.c_str();
  }
  return last;
}

}  // namespace

StatusOr<Subject> Subject::Load(const Request& request) {
  Subject subject = {&request, FindOption(const_cast<Request*>(&request), "provider")};
  // A path may hold colons of its own.
  const size_t colon = subject.path.rfind(':');
  if (uint32_t index = 0;
      colon != std::string::npos && absl::SimpleAtoi(subject.path.substr(colon + 1), &index)) {
    subject.path.resize(colon);
    subject.device_index = index;
  }
  // The library lies beside the tool or in ../lib, and the providers beside the library.
  FERRITE_ASSIGN(const std::string own, plugin::LibraryFolder());
  std::vector<std::string> folders = request.provider_folders;
  folders.insert(folders.end(), {own, own + "/../lib"});
  FERRITE_ASSIGN(subject.table, plugin::LoadProvider(subject.path, folders));
  return subject;
}

StatusOr<std::shared_ptr<plugin::Device>> Subject::Open(plugin::Bytes blob) const {
  const ferrite_services services = {.struct_size = sizeof(services),
                                     .self = const_cast<Request*>(request),
                                     .thread_count = kWorkers,
                                     .parallel_for = ParallelFor,
                                     .log = [](void*, int32_t, const char*) {},
                                     .option = FindOption};
  FERRITE_ASSIGN(const plugin::Description device, plugin::DescribeDevice(table, device_index));
  return plugin::Device::Open(device, std::make_shared<ferrite_services>(services), blob);
}

std::vector<uint8_t> ProgramSpec::Write() const {
  flatbuffers::FlatBufferBuilder b;
  std::vector<flatbuffers::Offset<abi::Kernel>> written_kernels;
  for (const kernel::Kernel& each : kernels) written_kernels.push_back(kernel::Write(b, each));
  std::vector<flatbuffers::Offset<abi::Step>> written_steps;
  for (const auto& [number, grid, parameters, bindings, repeats] : steps) {
    const std::vector launches = {
        abi::CreateLaunchDirect(b, number, &grid, &parameters, &bindings)};
    written_steps.push_back(
        repeats ? abi::CreateStep(
                      b, abi::Work::Repeat,
                      abi::CreateRepeatDirect(b, &*repeats, size_count - 1, &launches).Union())
                : abi::CreateStep(b, abi::Work::Launch, launches[0].Union()));
  }
  b.Finish(abi::CreateProgramDirect(b, language, size_count, buffer_count, &written_kernels,
                                    &written_steps));
  return {b.GetBufferPointer(), b.GetBufferPointer() + b.GetSize()};
}

StatusOr<ferrite_fault> RunOnce(plugin::Device& device, plugin::Context& context,
                                const std::vector<int64_t>& sizes, Buffers& buffers,
                                bool cancelled) {
  std::vector<std::shared_ptr<Storage>> memory;
  std::vector<void*> handles;
  for (const std::vector<char>& bytes : buffers) {
    FERRITE_ASSIGN(memory.emplace_back(), device.Allocate(bytes.size()));
    FERRITE_TRY(device.Upload(*memory.back(), 0, bytes.data(), bytes.size()));
    handles.push_back(memory.back()->data);
  }
  const ferrite_submission submission = {
      .struct_size = sizeof(submission),
      .sizes = sizes.data(),
      .buffers = handles.data(),
      .cancelled = [](void* flag) -> int32_t { return *static_cast<bool*>(flag); },
      .cancel_closure = &cancelled};
  FERRITE_ASSIGN(const ferrite_fault fault, context.Run(submission));
  for (size_t k = 0; k < buffers.size(); ++k) {
    FERRITE_TRY(device.Download(*memory[k], 0, buffers[k].data(), buffers[k].size()));
  }
  return fault;
}

}  // namespace ferrite::conform
