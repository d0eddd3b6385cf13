#pragma once

#include <span>
#include <string_view>

// Signatures of the operators that ONNX has no schema for. Import checks their nodes against these
// as it checks standard ones.
namespace ferrite::importer {

// Each list is separated by spaces. An entry is `name:type`, with `name?` when it may be omitted,
// and `name...` for the last inputs or outputs when there may be any number from one.
//
// The type of an input or an output is one or more of ONNX's names and these classes, joined by
// `|`: Float (16 to 64 bits), Integer (8 to 64 bits), Number (both) and Any (also bool). Without a
// type, nothing is checked. The operator's definition checks that types agree with each other.
//
// The type of an attribute is int, float, string, ints, floats, strings or tensor.
struct Declaration {
  std::string_view op;  // As in Node::op: "com.microsoft.Gelu", or no prefix in ONNX's domain.
  std::string_view inputs;
  std::string_view outputs;
  std::string_view attributes;
};

std::span<const Declaration> FerriteDeclarations();
// com.microsoft, and ONNX Runtime's additions to the default domain.
std::span<const Declaration> MicrosoftDeclarations();
// The operators of com.microsoft that work on quantised tensors.
std::span<const Declaration> QuantisedDeclarations();

}  // namespace ferrite::importer
