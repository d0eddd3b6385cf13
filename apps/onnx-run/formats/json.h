#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "apps/onnx-run/formats/values.h"

// Values and labels in JSON. NaN and Infinity are taken too, since Python writes them.
namespace onnx_run {

// The first character that is not white space, or zero.
char FirstOfJson(std::string_view bytes);
Status CheckJson(std::string_view bytes);

// A value of the port's kind and element type, in the shape that the text has. A tensor is nested
// arrays, a sequence an array, a map an object, and an empty optional null.
StatusOr<Value> DecodeJson(std::string_view bytes, const ferrite_port& port);
// The keys of an object, each with its JSON.
StatusOr<std::vector<Member>> SplitJsonObject(std::string_view bytes);

// A list of names, or an object from numbers to names or the reverse, which may be the `id2label`
// of a larger one.
StatusOr<std::vector<std::string>> DecodeJsonLabels(std::string_view bytes);

}  // namespace onnx_run
