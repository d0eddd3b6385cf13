#pragma once

#include <string>
#include <string_view>

#include "onnx/onnx_pb.h"

namespace ferrite::importer {

namespace onnx = ::ONNX_NAMESPACE;

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

// A message on the heap leaks a new element when there is no memory to add it to its list.
template <typename Proto>
Proto& NewProto(google::protobuf::Arena& arena) {
  return *google::protobuf::Arena::CreateMessage<Proto>(&arena);
}

// ONNX's own domain has two spellings. This gives the empty one for both.
inline std::string CanonicalDomain(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

}  // namespace ferrite::importer
