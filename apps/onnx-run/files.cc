#include "apps/onnx-run/files.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "apps/onnx-run/interrupt.h"
#include "apps/onnx-run/system.h"

namespace onnx_run {
namespace {

namespace fs = std::filesystem;

std::error_code LastError() { return {errno, std::generic_category()}; }

Status Cannot(std::string_view verb, const std::string& path, std::error_code error) {
  return Failure("cannot ", verb, " '", path, "': ", error.message());
}

std::error_code WriteInPlace(const std::string& path, std::string_view bytes) {
  std::FILE* file = OpenFile(path, "wb");
  if (file == nullptr) return LastError();
  const bool written = std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  return std::fclose(file) == 0 && written ? std::error_code() : LastError();
}

std::error_code Replace(const std::string& path, std::string_view bytes) {
  std::error_code error;
  // A link or a device, such as /dev/stdout, is written through and not replaced.
  const fs::file_status old = fs::symlink_status(ToPath(path), error);
  if (fs::exists(old) && !fs::is_regular_file(old)) return WriteInPlace(path, bytes);

  fs::create_directories(fs::absolute(ToPath(path), error).parent_path(), error);
  if (error) return error;
  const std::string partial = absl::StrCat(path, ".partial-", std::random_device()());
  error = WriteInPlace(partial, bytes);
  if (!error) fs::rename(ToPath(partial), ToPath(path), error);
  if (std::error_code ignored; error) fs::remove(ToPath(partial), ignored);
  return error;
}

StatusOr<std::string> ReadToEnd(std::FILE* file, const std::string& name) {
  std::string bytes;
  char block[1 << 16];
  while (const size_t count = std::fread(block, 1, sizeof(block), file)) bytes.append(block, count);
  if (std::ferror(file)) return Cannot("read", name, LastError());
  return bytes;
}

}  // namespace

bool IsFile(const std::string& path) {
  std::error_code error;
  const fs::file_status status = fs::status(ToPath(path), error);
  return fs::exists(status) && !fs::is_directory(status);
}

StatusOr<std::string> ReadFile(const std::string& path) {
  std::FILE* file = OpenFile(path, "rb");
  if (file == nullptr) return Cannot("read", path, LastError());
  StatusOr<std::string> bytes = ReadToEnd(file, path);
  std::fclose(file);
  return bytes;
}

StatusOr<std::string> ReadStandardInput() { return ReadToEnd(stdin, "-"); }

Status WriteFile(const std::string& path, std::string_view bytes) {
  const InterruptDelay delay(Patience::kUntilDone);
  const std::error_code error = Replace(path, bytes);
  return error ? Cannot("write", path, error) : OkStatus();
}

StatusOr<std::vector<NumberedPath>> ListNumbered(const std::string& folder, std::string_view prefix,
                                                 std::string_view suffix) {
  std::vector<NumberedPath> found;
  std::error_code error;
  for (fs::directory_iterator entry(ToPath(folder), error), end; entry != end;
       entry.increment(error)) {
    const std::string name = ToText(entry->path().filename());
    std::string_view digits = name;
    size_t number = 0;
    if (absl::ConsumePrefix(&digits, prefix) && absl::ConsumeSuffix(&digits, suffix) &&
        absl::SimpleAtoi(digits, &number)) {
      found.push_back({number, ToText(entry->path())});
    }
  }
  if (error) return Cannot("read", folder, error);
  std::ranges::sort(found, {}, &NumberedPath::number);
  return found;
}

StatusOr<std::vector<NamedValue>> ReadDataSet(const std::string& folder, std::string_view prefix,
                                              const Ports& ports) {
  LET(files, ListNumbered(folder, prefix, ".pb"));
  std::vector<NamedValue> tensors;
  for (const auto& [number, path] : files) {
    LET(bytes, ReadFile(path));
    const int32_t kind = number < ports.size() ? ports[number]->kind : FERRITE_VALUE_TENSOR;
    LET(named, Within(path, DecodePb(bytes, kind)));
    if (named.name.empty()) {
      if (number >= ports.size()) {
        return Failure(path, ": the tensor has no name, and the model has only ", ports.size());
      }
      named.name = ports[number]->name;
    }
    tensors.push_back(std::move(named));
  }
  return tensors;
}

}  // namespace onnx_run
