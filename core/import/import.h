#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <string>

#include "core/base/progress.h"
#include "core/base/status.h"
#include "core/graph/model.h"

namespace ferrite {

struct ImportOptions {
  // Operators that the application defines, as "domain.Name". Each use becomes a ferrite.Custom.
  std::set<std::string> custom_operators;
  ProgressMeter meter;
  // For sparse tensors, which Ferrite holds densely.
  size_t memory_budget = SIZE_MAX;
};

// Reads an ONNX model: loads external data, inlines functions, sorts the nodes, makes Constant
// nodes constants, and brings every operator to its newest form. A model with operators that
// Ferrite lacks is refused with all of them listed. Paths are UTF-8. The result keeps no reference
// to the file or to `bytes`.
StatusOr<Model> ImportModel(const std::string& path, const ImportOptions& options = {});
// External data is looked for under `data_folder`, and refused if that is empty.
StatusOr<Model> ImportModel(std::span<const std::byte> bytes, const std::string& data_folder,
                            const ImportOptions& options = {});

// Whether the external data that a model was imported with is still the same.
bool IsUnchangedBeside(const std::string& path, std::span<const ExternalRange> ranges);
bool IsUnchangedIn(const std::string& data_folder, std::span<const ExternalRange> ranges);

struct NamedValue {
  std::string name;
  Value value;
};

// ONNX's `.pb` form of a value. `kind` says which message that is, since its bytes do not.
StatusOr<NamedValue> DecodeValue(std::span<const std::byte> bytes, ValueKind kind);
// The tensors in the value are on the host. As kOptional, any value can be written.
StatusOr<std::string> EncodeValue(const NamedValue& named, ValueKind kind);

}  // namespace ferrite
