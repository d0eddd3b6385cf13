#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <thread>

#include "apps/onnx-run/conform/checks.h"
#include "core/plugin/host.h"

namespace ferrite::conform {
namespace {

using Numbers = std::vector<int32_t>;

// Adds the parameter to each element.
constexpr std::string_view kIncrease = R"(
  kernel grid_rank=1 parameters=1 index_bits=32
  buffer 0 int32 written
  %i = index grid_index 0
  %by = index parameter 0
  %amount = i32 convert %by
  %old = i32 load 0 %i
  %new = i32 add %old %amount
  store 0 %i %new)";

// Fails check 3 on each negative element.
constexpr std::string_view kRefuseNegatives = R"(
  kernel grid_rank=1 parameters=0 index_bits=32
  buffer 0 int32
  %i = index grid_index 0
  %x = i32 load 0 %i
  %zero = i32 constant 0
  %is_bad = bool less %x %zero
  if %is_bad
    %value = i64 convert %x
    fault 3 %value
  end)";

constexpr int kElements = 48;
constexpr int kLineElements = 16;  // Bindings start on cache lines.
const abi::Binding kWhole = {Fixed(0), Fixed(4 * kElements), 0};

StepSpec Increase(abi::Size count, abi::Size amount) { return {0, {count}, {amount}, {kWhole}}; }

// Runs on one buffer of kElements numbers.
ProgramSpec ProgramOf(std::vector<StepSpec> steps, int size_count = 0) {
  return {{kernel::Parse(kIncrease).value(), kernel::Parse(kRefuseNegatives).value()},
          std::move(steps),
          size_count,
          1};
}

// Zeros, but for `count` of `value` from `first` on.
Numbers Filled(int count, int32_t value, int first = 0) {
  Numbers numbers(kElements);
  std::fill_n(numbers.begin() + first, count, value);
  return numbers;
}

// A compiled program with one context.
struct Trial {
  static StatusOr<Trial> Start(plugin::Device& device, const ProgramSpec& spec) {
    if (device.info().kernel_language == 0) return Skipped("the device has no kernel language");
    Trial trial = {&device, spec.Write()};
    FERRITE_ASSIGN(trial.program, device.Compile(trial.steps));
    FERRITE_ASSIGN(trial.context, trial.program->NewContext());
    return trial;
  }

  StatusOr<ferrite_fault> Run(const std::vector<int64_t>& sizes, Numbers& numbers,
                              bool cancelled = false) const {
    Buffers buffers(1, std::vector<char>(4 * kElements));
    std::memcpy(buffers[0].data(), numbers.data(), 4 * kElements);
    FERRITE_ASSIGN(const ferrite_fault fault,
                   RunOnce(*device, *context, sizes, buffers, cancelled));
    std::memcpy(numbers.data(), buffers[0].data(), 4 * kElements);
    return fault;
  }

  // Starts from zeros.
  Status Expect(const std::vector<int64_t>& sizes, const Numbers& expected) const {
    Numbers numbers(kElements);
    FERRITE_ASSIGN(const ferrite_fault fault, Run(sizes, numbers));
    if (fault.step != -1) return Internal("no check failed, but step ", fault.step, " is blamed");
    const auto [got, wanted] = std::ranges::mismatch(numbers, expected);
    if (got == numbers.end()) return OkStatus();
    return Internal("in element ", got - numbers.begin(), ", expected ", *wanted, ", got ", *got);
  }

  plugin::Device* device;
  std::vector<uint8_t> steps;
  std::shared_ptr<const plugin::Program> program;
  std::unique_ptr<plugin::Context> context;
};

Status DescriptionIsComplete(const Subject& subject, plugin::Device& device) {
  // As a later Ferrite would ask.
  struct {
    ferrite_device_info info;
    std::array<char, 64> later_fields;
  } longer = {{sizeof(longer)}, {}};
  const ferrite_device_info& info = longer.info;
  FERRITE_TRY(plugin::TakeError(subject.table,
                                subject.table.describe_device(subject.device_index, &longer.info)));
  if (longer.later_fields != decltype(longer.later_fields){})
    return Internal("it wrote to fields that it does not know");
  for (const auto& [field, text] :
       {std::pair("name", std::span(info.name)), {"fingerprint", info.fingerprint}}) {
    if (text[0] == '\0') return Internal("the ", field, " is empty");
    if (std::ranges::count(text, '\0') == 0) return Internal("the ", field, " has no zero byte");
  }
  if (std::strcmp(info.fingerprint, device.info().fingerprint) != 0)
    return Internal("the fingerprint changed between two calls");
  if (info.kind < FERRITE_DEVICE_CPU || info.kind > FERRITE_DEVICE_SOFTWARE)
    return Internal("there is no kind ", info.kind);
  if (info.kernel_language == 0 && subject.table.claim == nullptr)
    return Internal("with neither the kernel language nor 'claim', it can run nothing");
  return OkStatus();
}

Status UnknownOperatorIsNotClaimed(const Subject&, plugin::Device& device) {
  flatbuffers::FlatBufferBuilder b;
  const std::vector shape = {Fixed(2), Fixed(3)};
  const std::vector operands = {
      abi::CreateOperandDirect(b, static_cast<uint8_t>(DType::kFloat32), &shape)};
  const std::vector<flatbuffers::Offset<abi::Attribute>> none;
  b.Finish(abi::CreateNodeDirect(b, "AnOperatorOfALaterVersion", &none, &operands, &operands));
  FERRITE_ASSIGN(const plugin::Claim claim, device.ClaimNode({b.GetBufferPointer(), b.GetSize()}));
  if (claim.answer == plugin::Claim::Answer::kNative) return Internal("it was claimed as native");
  if (claim.answer == plugin::Claim::Answer::kNo && claim.reason.empty())
    return Internal("it was refused without a reason");
  return OkStatus();
}

Status CopiesAreExact(const Subject&, plugin::Device& device) {
  if (device.memory_space() == nullptr) return Skipped("the device works in host memory");
  std::vector<uint8_t> expected(1001);
  FERRITE_ASSIGN(const std::shared_ptr<Storage> storage, device.Allocate(expected.size()));
  for (const auto& [offset, size] : {std::pair(0, 1001), {64, 128}, {3, 6}, {1000, 1}}) {
    std::vector<uint8_t> piece(size);
    std::iota(piece.begin(), piece.end(), static_cast<uint8_t>(size));
    std::ranges::copy(piece, expected.begin() + offset);
    FERRITE_TRY(device.Upload(*storage, offset, piece.data(), size));
    // The copy has finished with the host's memory.
    std::ranges::fill(piece, 0);
    std::vector<uint8_t> whole(expected.size());
    FERRITE_TRY(device.Download(*storage, 0, whole.data(), whole.size()));
    if (whole != expected)
      return Internal("an upload of ", size, " bytes at ", offset, " went wrong");
    FERRITE_TRY(device.Download(*storage, offset, piece.data(), size));
    if (!std::equal(piece.begin(), piece.end(), expected.begin() + offset))
      return Internal("a download of ", size, " bytes at ", offset, " went wrong");
  }
  return OkStatus();
}

Status NewerLanguageIsRefused(const Subject&, plugin::Device& device) {
  ProgramSpec spec = ProgramOf({Increase(Fixed(1), Fixed(1))});
  spec.language = static_cast<int>(device.info().kernel_language) + 1;
  const Status status = Trial::Start(device, spec).status();
  if (status.ok()) return Internal("version ", spec.language, " was compiled");
  return absl::IsUnimplemented(status) ? OkStatus() : status;
}

Status StepsAreNotKept(const Subject&, plugin::Device& device) {
  FERRITE_ASSIGN(Trial trial, Trial::Start(device, ProgramOf({Increase(Fixed(5), Fixed(7))})));
  std::ranges::fill(trial.steps, 0);
  FERRITE_ASSIGN(trial.context, trial.program->NewContext());
  return trial.Expect({}, Filled(5, 7));
}

Status SizesComeFromTheRun(const Subject&, plugin::Device& device) {
  FERRITE_ASSIGN(const Trial trial, Trial::Start(device, ProgramOf({Increase({8, 0}, {1, 1})}, 2)));
  for (const int count : {8, kElements, 0, 3}) {
    FERRITE_TRY(trial.Expect({count, -count}, Filled(count, -count)));
  }
  return OkStatus();
}

Status BindingsHaveOffsets(const Subject&, plugin::Device& device) {
  StepSpec step = Increase(Fixed(kLineElements), Fixed(9));
  step.bindings = {{{0, 0}, Fixed(4 * kLineElements), 0}};
  FERRITE_ASSIGN(const Trial trial, Trial::Start(device, ProgramOf({step}, 1)));
  for (const int first : {0, 2 * kLineElements, kLineElements}) {
    FERRITE_TRY(trial.Expect({4 * first}, Filled(kLineElements, 9, first)));
  }
  return OkStatus();
}

Status StepsSeeEarlierOnes(const Subject&, plugin::Device& device) {
  const std::vector steps(20, Increase(Fixed(kElements), Fixed(2)));
  FERRITE_ASSIGN(const Trial trial, Trial::Start(device, ProgramOf(steps)));
  return trial.Expect({}, Filled(kElements, 40));
}

Status RepeatsCount(const Subject&, plugin::Device& device) {
  StepSpec step = Increase(Fixed(4), {0, 1});
  step.repeats = abi::Size(3, 0);
  FERRITE_ASSIGN(const Trial trial, Trial::Start(device, ProgramOf({step}, 2)));
  for (const int count : {3, 0, 10}) {
    FERRITE_TRY(trial.Expect({count, 0}, Filled(4, count * (count - 1) / 2)));
  }
  return OkStatus();
}

Status FaultsAreReported(const Subject&, plugin::Device& device) {
  const StepSpec refuse = {1, {Fixed(kElements)}, {}, {kWhole}};
  FERRITE_ASSIGN(
      const Trial trial,
      Trial::Start(device, ProgramOf({refuse, Increase(Fixed(1), {0, 0}), refuse, refuse}, 1)));
  FERRITE_TRY(trial.Expect({6}, Filled(1, 6)));
  Numbers numbers(kElements);
  FERRITE_ASSIGN(const ferrite_fault fault, trial.Run({-6}, numbers));
  // The next step faults too, but only as a consequence.
  if (fault.step == 2 && fault.check == 3 && fault.value == -6) return OkStatus();
  return Internal("expected step 2, check 3 and value -6, got ", fault.step, ", ", fault.check,
                  " and ", fault.value);
}

Status CancelStopsARun(const Subject&, plugin::Device& device) {
  const std::vector steps(3, Increase(Fixed(1), Fixed(1)));
  FERRITE_ASSIGN(Trial trial, Trial::Start(device, ProgramOf(steps)));
  Numbers numbers(kElements);
  const Status status = trial.Run({}, numbers, true).status();
  if (status.ok()) return Internal("the run finished without FERRITE_PROVIDER_CANCELLED");
  if (!absl::IsCancelled(status)) return status;
  FERRITE_ASSIGN(trial.context, trial.program->NewContext());
  return trial.Expect({}, Filled(1, 3));
}

Status ContextsRunAtOnce(const Subject&, plugin::Device& device) {
  FERRITE_ASSIGN(const Trial first, Trial::Start(device, ProgramOf({Increase({8, 0}, {1, 0})}, 1)));
  const auto run = [&](int count) -> Status {
    Trial trial = {&device};
    FERRITE_ASSIGN(trial.context, first.program->NewContext());
    for (int round = 0; round < 50; ++round)
      FERRITE_TRY(trial.Expect({count}, Filled(count, count)));
    return OkStatus();
  };
  Status results[4];
  std::vector<std::jthread> threads;
  for (int k = 0; k < std::ssize(results); ++k)
    threads.emplace_back([&, k] { results[k] = run(10 + k); });
  threads.clear();
  for (const Status& result : results) FERRITE_TRY(result);
  return OkStatus();
}

Status DevicesAreIndependent(const Subject& subject, plugin::Device& device) {
  FERRITE_TRY(subject.Open().status());
  FERRITE_ASSIGN(const Trial trial,
                 Trial::Start(device, ProgramOf({Increase(Fixed(2), Fixed(3))})));
  return trial.Expect({}, Filled(2, 3));
}

Status BlobIsTakenBack(const Subject& subject, plugin::Device& device) {
  if (subject.table.save_blob == nullptr) return Skipped("the provider has no 'save_blob'");
  FERRITE_ASSIGN(std::vector<uint8_t> blob, device.SaveBlob());
  FERRITE_ASSIGN(const std::shared_ptr<plugin::Device> reopened, subject.Open(blob));
  std::ranges::fill(blob, 0);
  return SizesComeFromTheRun(subject, *reopened);
}

struct Rule {
  const char* name;
  Status (*check)(const Subject&, plugin::Device&);
};

constexpr Rule kRules[] = {
    {"the description of the device is complete", DescriptionIsComplete},
    {"an unknown operator is not claimed", UnknownOperatorIsNotClaimed},
    {"a copy moves exactly its bytes", CopiesAreExact},
    {"a newer kernel language is refused", NewerLanguageIsRefused},
    {"sizes come from each submission", SizesComeFromTheRun},
    {"a binding starts at its offset", BindingsHaveOffsets},
    {"a step sees what earlier ones wrote", StepsSeeEarlierOnes},
    {"a repeat counts in its slot", RepeatsCount},
    {"a program does not keep the host's bytes", StepsAreNotKept},
    {"the first step to fault is reported", FaultsAreReported},
    {"a cancelled run stops", CancelStopsARun},
    {"contexts run at once", ContextsRunAtOnce},
    {"closing a device leaves another working", DevicesAreIndependent},
    {"a device opens from its blob", BlobIsTakenBack},
};

}  // namespace

void CheckRules(const Subject& subject, plugin::Device& device, Report& report) {
  for (const Rule& rule : kRules) {
    report.Check("rules", rule.name, [&] { return rule.check(subject, device); });
  }
}

}  // namespace ferrite::conform
