#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/base/progress.h"
#include "core/base/status.h"
#include "core/plan/plan_file.h"
#include "core/session/options.h"

namespace ferrite {

// A model or a plan, told apart by content, in a file or in the caller's memory.
class Source {
 public:
  static Source File(std::string path) { return {std::move(path), std::nullopt}; }
  // External data is looked for under `data_folder`, and refused if that is empty.
  static Source Memory(std::span<const std::byte> bytes, std::string data_folder) {
    return {std::move(data_folder), bytes};
  }

  // A model gives a plan with no compiled part. Only a plan's file stays in use afterwards, unless
  // the options ask for a copy.
  StatusOr<plan::Plan> Read(const SessionOptions& options, ProgressMeter meter = {}) const;
  StatusOr<bool> IsPlan() const;
  // Of the bytes themselves, without any external data.
  StatusOr<std::string> Digest() const;
  // Whether the external data that `model` was imported with is still what this source would get.
  // A plan needs none.
  bool HasExternalData(const Model& model) const;

 private:
  struct Bytes {
    std::span<const std::byte> all;
    std::shared_ptr<const void> owner;  // Null for the caller's memory.
  };

  Source(std::string path, std::optional<std::span<const std::byte>> memory)
      : path_(std::move(path)), memory_(memory) {}

  StatusOr<Bytes> Map() const;

  std::string path_;  // Of the file, or of the folder for external data.
  std::optional<std::span<const std::byte>> memory_;
};

}  // namespace ferrite
