// Tensors and containers through the C API, with no session.

#include <string>
#include <utility>
#include <vector>

#include "api/tests/support.h"
#include "gmock/gmock.h"

namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(CApiTensors, ABadDescriptionIsRefused) {
  float data[2] = {};
  const int64_t two[] = {2};
  const int64_t negative[] = {-2};
  const int64_t endless[] = {INT64_MIN};
  constexpr size_t kSize = sizeof(ferrite_tensor_info);
  const std::pair<ferrite_tensor_info, const char*> cases[] = {
      {{0, FERRITE_FLOAT32, 1, two, nullptr, data}, "struct_size"},
      {{kSize, 14, 1, two, nullptr, data}, "complex64"},
      {{kSize, FERRITE_FLOAT32, -1, two, nullptr, data}, "negative"},
      {{kSize, FERRITE_FLOAT32, 1, nullptr, nullptr, data}, "'shape' is null"},
      {{kSize, FERRITE_FLOAT32, 1, negative, nullptr, data}, "negative size"},
      {{kSize, FERRITE_FLOAT32, 1, two, endless, data}, "stride"},
      {{kSize, FERRITE_FLOAT32, 1, two, nullptr, nullptr}, "'data' is null"},
      {{kSize, FERRITE_FLOAT32, 1, two, nullptr, reinterpret_cast<char*>(data) + 1}, "aligned"},
  };
  for (const auto& [info, cause] : cases) {
    ferrite_value* tensor = nullptr;
    EXPECT_THAT(Outcome(ferrite_tensor_borrow(&info, &tensor)).message, HasSubstr(cause));
    EXPECT_EQ(tensor, nullptr);
  }
}

TEST(CApiStructs, ANewerCallerIsServedUnlessItSetsANewField) {
  struct {
    ferrite_tensor_info info;
    int64_t later;
  } newer = {{sizeof(newer), FERRITE_INT8}, 0};
  ferrite_value* tensor = nullptr;
  EXPECT_SUCCEEDS(ferrite_tensor_create(&newer.info, &tensor));
  const Value zero = Own(tensor);
  newer.later = 1;
  EXPECT_EQ(Outcome(ferrite_tensor_create(&newer.info, &tensor)).code, FERRITE_ERROR_UNSUPPORTED);
  EXPECT_SUCCEEDS(ferrite_tensor_describe(zero.get(), &newer.info));
  EXPECT_EQ(newer.later, 0);
}

Value Strings(std::vector<ferrite_string> strings) {
  const auto size = static_cast<int64_t>(strings.size());
  const ferrite_tensor_info info = {sizeof(info), FERRITE_STRING, 1,
                                    &size,        nullptr,        strings.data()};
  ferrite_value* tensor = nullptr;
  EXPECT_THAT(Outcome(ferrite_tensor_borrow(&info, &tensor)).message, HasSubstr("be borrowed"));
  EXPECT_SUCCEEDS(ferrite_tensor_create(&info, &tensor));
  return Own(tensor);
}

TEST(Values, StringsKeepTheirOwnText) {
  std::string text("a\0b", 3);
  const Value tensor = Strings({{text.data(), 3}, {nullptr, 0}});
  text = "xyz";
  ferrite_tensor_info info = {sizeof(info)};
  EXPECT_SUCCEEDS(ferrite_tensor_describe(tensor.get(), &info));
  const auto* strings = static_cast<const ferrite_string*>(info.data);
  EXPECT_EQ(std::string(strings[0].data, strings[0].size + 1), std::string("a\0b\0", 4));
  EXPECT_STREQ(strings[1].data, "");
}

TEST(Values, AnItemOutlivesItsSequence) {
  Floats data = {1, 2};
  const Value row = Borrow(data.data(), {1, 2});
  const Value text = Strings({{"a", 1}});
  ferrite_value* const mixed[] = {row.get(), text.get()};
  ferrite_value* sequence = nullptr;
  ferrite_value* item = nullptr;
  EXPECT_THAT(Outcome(ferrite_sequence_create(mixed, 2, &sequence)).message,
              HasSubstr("cannot hold string[1]"));
  EXPECT_SUCCEEDS(ferrite_sequence_create(mixed, 1, &sequence));
  EXPECT_EQ(ferrite_sequence_size(sequence), 1U);
  EXPECT_THAT(Outcome(ferrite_sequence_at(sequence, 1, &item)).message, HasSubstr("outside"));
  EXPECT_THAT(Outcome(ferrite_tensor_download(sequence, &item)).message,
              HasSubstr("must be a tensor, and is sequence<float32>"));
  EXPECT_SUCCEEDS(ferrite_sequence_at(sequence, 0, &item));
  ferrite_value_release(sequence);
  EXPECT_THAT(Elements(Own(item)), ElementsAre(1, 2));
}

TEST(Values, AMapNeedsOneValueForEachDistinctKey) {
  Floats data = {1, 2};
  const Value values = Borrow(data.data(), {2});
  ferrite_value* map = nullptr;
  const auto create = [&](const Value& keys) {
    return Outcome(ferrite_map_create(keys.get(), values.get(), &map)).message;
  };
  EXPECT_THAT(create(Strings({{"a", 1}})), HasSubstr("two lists of one length"));
  EXPECT_THAT(create(Strings({{"a", 1}, {"a", 1}})), HasSubstr("the key 'a' twice"));
  EXPECT_THAT(create(values), HasSubstr("int64 or string, not float32"));
  EXPECT_EQ(map, nullptr);
}

TEST(Values, AnOptionalIsEmptyOrIsItsElement) {
  ferrite_value* empty = nullptr;
  EXPECT_SUCCEEDS(ferrite_optional_create_empty(&empty));
  for (const Value& value : {Own(empty), Strings({{"a", 1}})}) {
    ferrite_blob* bytes = nullptr;
    ferrite_value* decoded = nullptr;
    EXPECT_THAT(Outcome(ferrite_value_encode(FERRITE_VALUE_MAP, value.get(), "v", &bytes)).message,
                HasSubstr("expected a map"));
    EXPECT_SUCCEEDS(ferrite_value_encode(FERRITE_VALUE_OPTIONAL, value.get(), "v", &bytes));
    EXPECT_SUCCEEDS(ferrite_value_decode(FERRITE_VALUE_OPTIONAL, ferrite_blob_data(bytes),
                                         ferrite_blob_size(bytes), &decoded, nullptr));
    EXPECT_EQ(ferrite_value_kind(Own(decoded).get()), ferrite_value_kind(value.get()));
    ferrite_blob_release(bytes);
  }
}

}  // namespace
