#include "api/tests/interop/d3d12_application.h"
#include "api/tests/interop/fixture.h"

std::unique_ptr<Application> NewApplication() {
  return std::make_unique<D3d12Application>(D3D12_COMMAND_LIST_TYPE_DIRECT);
}

namespace {

ULONG References(IUnknown& object) {
  object.AddRef();
  return object.Release();
}

class D3d12Interop : public Interop {
 protected:
  D3d12Application& d3d12() { return static_cast<D3d12Application&>(*application_); }

  void Restart(D3D12_COMMAND_LIST_TYPE queue_type) {
    application_ = std::make_unique<D3d12Application>(queue_type);
    device_ = application_->Device();
  }
};

TEST_F(D3d12Interop, AComputeQueueWillDoAndACopyQueueIsRefused) {
  Restart(D3D12_COMMAND_LIST_TYPE_COPY);
  ExpectError(OpenSquare(), FERRITE_ERROR_INVALID, "must be DIRECT or COMPUTE");
  Restart(D3D12_COMMAND_LIST_TYPE_COMPUTE);
  ASSERT_EQ(OpenSquare().message, "");
  Write(16, {2, 3});
  ASSERT_EQ(Run({Import(16, {2})}, {Import(32, {2})}).message, "");
  EXPECT_THAT(Read(32, 2), testing::ElementsAre(-4, -9));
}

TEST_F(D3d12Interop, EveryReferenceIsGivenBack) {
  ASSERT_EQ(OpenSquare().message, "");
  Value x = Import(0, {2});
  ASSERT_EQ(Run({x}, {x}).message, "");
  EXPECT_EQ(References(*d3d12().buffer.resource), 2);
  x.reset();
  EXPECT_EQ(References(*d3d12().buffer.resource), 1);
  EXPECT_EQ(References(*d3d12().device.queue), 2);
  session_.reset();
  EXPECT_EQ(References(*d3d12().device.queue), 1);
}

TEST_F(D3d12Interop, ABufferMustBeOfThisDeviceAndAllowUnorderedAccess) {
  ASSERT_EQ(OpenSquare().message, "");
  ferrite_d3d12_buffer buffer = d3d12().buffer;
  buffer.resource = d3d12().CreateBuffer(D3D12_HEAP_TYPE_DEFAULT, D3D12_RESOURCE_STATE_COMMON);
  ExpectError(TryImport(&buffer, {1}), FERRITE_ERROR_INVALID, "ALLOW_UNORDERED_ACCESS");
  // Unlike Windows, vkd3d makes a new device each time.
  D3d12Application other(D3D12_COMMAND_LIST_TYPE_DIRECT);
  ExpectError(TryImport(other.Buffer(0), {1}), FERRITE_ERROR_INVALID, "another device");
}

}  // namespace
