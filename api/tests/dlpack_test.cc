// The Python package's tests exchange tensors with NumPy, and so check the structs' layout.

#include "api/tests/wrapper_support.h"

// As far as these tests look into it.
struct DLManagedTensorVersioned {
  uint32_t major;
  uint32_t minor;
  void* manager;
  void (*deleter)(DLManagedTensorVersioned*);
  uint64_t flags;
  void* data;
  int32_t device_type;
};

namespace ferrite {
namespace {

using ::testing::ElementsAre;

TEST(Dlpack, SharesElementsWhichOutliveTheirFirstOwner) {
  Value first = Row(3, 4);
  const float* address = first.data<float>();
  const Value second = Value::FromDlpack(first.ToDlpack());
  first = {};
  EXPECT_EQ(second.data<float>(), address);
  EXPECT_THAT(second.ToVector<float>(), ElementsAre(3, 4));
}

TEST(Dlpack, KeepsStridesAndEmptyShapes) {
  const int16_t elements[] = {1, 2, 3, 4};
  EXPECT_THAT(
      Value::FromDlpack(Value::Borrow(elements + 3, {2}, {-2}).ToDlpack()).ToVector<int16_t>(),
      ElementsAre(4, 2));
  EXPECT_THAT(Value::FromDlpack(Value::Zeros(FERRITE_INT4, {0, 3}).ToDlpack()).shape(),
              ElementsAre(0, 3));
}

TEST(Dlpack, AReadOnlyTensorIsNoOutput) {
  DLManagedTensorVersioned* managed = Row(0, 0).ToDlpack();
  managed->flags |= 1;
  NamedValues outputs = {{"y", Value::FromDlpack(managed)}};
  EXPECT_THAT(
      [&] {
        Session(ScaledRelu()).RunInto({{"x", Row(1, 1)}}, outputs);
      },
      FailsWith(FERRITE_ERROR_INVALID, "read-only"));
}

TEST(Dlpack, ARefusedTensorStaysWithTheCaller) {
  DLManagedTensorVersioned* managed = Row(0, 0).ToDlpack();
  managed->device_type = 2;
  EXPECT_THAT([&] { Value::FromDlpack(managed); },
              FailsWith(FERRITE_ERROR_UNSUPPORTED, "device type 2"));
  managed->major = 2;
  EXPECT_THAT([&] { Value::FromDlpack(managed); },
              FailsWith(FERRITE_ERROR_UNSUPPORTED, "version 2"));
  managed->deleter(managed);
  EXPECT_THAT([] { Value::Copy<std::string>({"a"}, {1}).ToDlpack(); },
              FailsWith(FERRITE_ERROR_UNSUPPORTED, "no type for string"));
}

}  // namespace
}  // namespace ferrite
