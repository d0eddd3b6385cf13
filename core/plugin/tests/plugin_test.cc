#include <unistd.h>

#include "api/abi/steps_generated.h"
#include "core/plugin/device.h"
#include "core/plugin/host.h"
#include "core/plugin/loader.h"
#include "gmock/gmock.h"

// The fake provider's device is the test's own record of what happened to it.
struct ferrite_device {
  bool open = false;
  int live_buffers = 0;
  ferrite_layout_request wanted = {};
};

namespace ferrite::plugin {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Error = ferrite_provider_error*;

template <typename... Arguments>
Error Succeed(Arguments...) {
  return nullptr;
}

template <typename... Arguments>
void Ignore(Arguments...) {}

template <typename T>
std::string Message(const StatusOr<T>& result) {
  return std::string(result.status().message());
}

class FakeProvider : public testing::Test {
 protected:
  FakeProvider() {
    table_.count_devices = [](uint32_t* count) { return Succeed(*count = 1); };
    table_.describe_device = Succeed;
    table_.open = [](const ferrite_open_info* info, ferrite_device** device) {
      *device = static_cast<ferrite_device*>(info->services->self);
      return Succeed((*device)->open = true);
    };
    table_.close = [](ferrite_device* device) { device->open = false; };
    table_.claim = [](ferrite_device* device, ferrite_bytes, ferrite_claim* claim) {
      claim->answer = FERRITE_CLAIM_NATIVE;
      return Succeed(claim->inputs[0] = device->wanted);
    };
    table_.pack = Succeed;
    table_.compile = Succeed;
    table_.release_program = Ignore;
    table_.create_context = Succeed;
    table_.release_context = Ignore;
    table_.submit = Succeed;
    table_.wait = Succeed;
  }

  StatusOr<std::shared_ptr<Device>> Open(uint32_t index = 0) {
    const ferrite_services services = {sizeof(services), &device_};
    FERRITE_ASSIGN(const ferrite_provider table, AdoptTable(table_));
    FERRITE_ASSIGN(const Description device, DescribeDevice(table, index));
    return Device::Open(device, std::make_shared<ferrite_services>(services));
  }

  // Offers a node whose one input is a matrix that is not constant.
  StatusOr<Claim> ClaimWith(const ferrite_layout_request& wanted) {
    device_.wanted = wanted;
    flatbuffers::FlatBufferBuilder builder;
    const std::vector<abi::Size> shape = {{2, -1}, {3, -1}};
    const std::vector operands = {abi::CreateOperandDirect(builder, 1, &shape)};
    const std::vector<flatbuffers::Offset<abi::Attribute>> none;
    builder.Finish(abi::CreateNodeDirect(builder, "Relu", &none, &operands, &operands));
    return Open().value()->ClaimNode({builder.GetBufferPointer(), builder.GetSize()});
  }

  ferrite_provider table_ = {sizeof(table_), FERRITE_PROVIDER_ABI_MAJOR, 0, "fake"};
  ferrite_device device_;
};

TEST_F(FakeProvider, EntriesBeyondAShorterTableAreNeverCalled) {
  table_.compiled_count = [](ferrite_device*) -> uint64_t { return 7; };
  EXPECT_EQ(Open().value()->compiled_count(), 7U);
  table_.struct_size = offsetof(ferrite_provider, timings);
  EXPECT_EQ(Open().value()->compiled_count(), 0U);
}

TEST_F(FakeProvider, AnotherMajorVersionIsRefused) {
  table_.abi_major = 99;
  EXPECT_THAT(Message(Open()), HasSubstr("built for version 99"));
}

TEST_F(FakeProvider, AMissingFunctionIsNamed) {
  table_.struct_size = offsetof(ferrite_provider, wait);
  EXPECT_THAT(Message(Open()), HasSubstr("lacks 'wait'"));
  table_.allocate = Succeed;
  EXPECT_THAT(Message(Open()), HasSubstr("lacks 'release_buffer'"));
}

TEST_F(FakeProvider, ItsErrorsKeepTheirCodeAndMessage) {
  EXPECT_THAT(Message(Open(1)), HasSubstr("has no device 1"));
  table_.count_devices = [](uint32_t*) {
    return Host().make_error(FERRITE_PROVIDER_UNAVAILABLE, "no driver");
  };
  EXPECT_EQ(Open().status(), absl::UnavailableError("provider 'fake': no driver"));
}

TEST_F(FakeProvider, AContextKeepsItsDeviceOpen) {
  flatbuffers::FlatBufferBuilder builder;
  const std::vector<flatbuffers::Offset<abi::Kernel>> kernels;
  const std::vector<flatbuffers::Offset<abi::Step>> steps;
  builder.Finish(abi::CreateProgramDirect(builder, 1, 0, 0, &kernels, &steps));
  const Bytes program = {builder.GetBufferPointer(), builder.GetSize()};
  std::unique_ptr<Context> context = Open().value()->Compile(program).value()->NewContext().value();
  EXPECT_TRUE(device_.open);
  EXPECT_EQ(context->Run({}).value().step, -1);
  context.reset();
  EXPECT_FALSE(device_.open);
}

TEST_F(FakeProvider, DeviceMemoryIsCheckedAndReleased) {
  table_.allocate = [](ferrite_device* device, size_t, void**) {
    return Succeed(++device->live_buffers);
  };
  table_.release_buffer = [](ferrite_device* device, void*) { --device->live_buffers; };
  table_.upload = Succeed;
  table_.download = Succeed;
  const std::shared_ptr<Device> device = Open().value();
  std::shared_ptr<Storage> storage = device->Allocate(4).value();
  EXPECT_EQ(storage->device, device->memory_space());
  EXPECT_TRUE(device->Upload(*storage, 1, "abc", 3).ok());
  EXPECT_FALSE(device->Upload(*storage, 2, "abc", 3).ok());
  EXPECT_EQ(device_.live_buffers, 1);
  storage.reset();
  EXPECT_EQ(device_.live_buffers, 0);
}

TEST_F(FakeProvider, AClaimCannotAskForAnImpossibleLayout) {
  EXPECT_TRUE(ClaimWith({.kind = FERRITE_LAYOUT_ORDERED, .order = {1, 0}}).ok());
  EXPECT_FALSE(ClaimWith({.kind = FERRITE_LAYOUT_ORDERED, .order = {1, 1}}).ok());
  EXPECT_FALSE(ClaimWith({.kind = FERRITE_LAYOUT_UNIT_AXIS, .unit_axis = 2}).ok());
  EXPECT_FALSE(ClaimWith({.kind = FERRITE_LAYOUT_PACKED}).ok());
  EXPECT_FALSE(ClaimWith({.kind = 99}).ok());
}

TEST_F(FakeProvider, KernelsGoOnlyToADeviceWithTheLanguage) {
  table_.claim = nullptr;
  EXPECT_EQ(ClaimWith({}).value().answer, Claim::Answer::kNo);
  table_.describe_device = [](uint32_t, ferrite_device_info* info) {
    return Succeed(info->kernel_language = FERRITE_KERNEL_LANGUAGE_VERSION);
  };
  EXPECT_EQ(ClaimWith({}).value().answer, Claim::Answer::kKernels);
}

TEST(Loader, AMissingProviderSaysWhereItWasLookedFor) {
  const std::string folders[] = {"/no/such", FIXTURES};
  EXPECT_THAT(Message(LoadProvider("cpu", folders)),
              AllOf(HasSubstr("ferrite_provider_cpu.so in /no/such or " FIXTURES),
                    HasSubstr("there are: refusing")));
}

TEST(Loader, KeepsTheReasonForAFailure) {
  const std::string folders[] = {FIXTURES};
  EXPECT_THAT(Message(LoadProvider("refusing", folders)), HasSubstr("it refused"));
  EXPECT_THAT(Message(LoadProvider("/no/such.so", folders)), HasSubstr("No such file"));
}

TEST(Loader, SearchesTheWorkingDirectoryOnlyForAPath) {
  ASSERT_EQ(chdir(FIXTURES), 0);
  const std::string folders[] = {LibraryFolder().value()};
  EXPECT_TRUE(absl::IsNotFound(LoadProvider("refusing", folders).status()));
  EXPECT_TRUE(absl::IsNotFound(LoadProvider("ferrite_provider_refusing.so", folders).status()));
  EXPECT_THAT(Message(LoadProvider("./ferrite_provider_refusing.so", folders)),
              HasSubstr("it refused"));
}

}  // namespace
}  // namespace ferrite::plugin
