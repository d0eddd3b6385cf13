#include "apps/onnx-run/formats/npz.h"

#include <array>
#include <climits>

#include "absl/strings/strip.h"
#include "apps/onnx-run/formats/byte_reader.h"
#include "apps/onnx-run/formats/stb.h"

namespace onnx_run {
namespace {

constexpr std::string_view kZipMember = "PK\3\4";
constexpr std::string_view kZipEntry = "PK\1\2";
constexpr std::string_view kZipEnd = "PK\5\6";
constexpr std::string_view kZip64End = "PK\6\6";
constexpr std::string_view kZip64Locator = "PK\6\7";
constexpr size_t kZipEndSize = 22;
constexpr size_t kZip64LocatorSize = 20;
constexpr uint64_t kZip64Tag = 1;
constexpr uint64_t kSeeZip64 = 0xFFFFFFFF;
constexpr uint64_t kStored = 0;
constexpr uint64_t kDeflated = 8;
// Two bits can stand for 258 bytes.
constexpr uint64_t kMostInflation = 1032;
// stb's inflater fails unless it can read a little past the end of its stream.
constexpr uint64_t kInflaterLookahead = 8;

struct ZipDirectory {
  uint64_t count = 0;
  uint64_t offset = 0;
};

struct ZipEntry {
  std::string_view name;
  bool is_encrypted = false;
  uint64_t method = 0;
  uint64_t checksum = 0;
  uint64_t packed_size = 0;
  uint64_t size = 0;
  uint64_t offset = 0;
};

Status DamagedArchive() { return Failure("the .npz file is truncated or damaged"); }

uint32_t Crc32(std::string_view bytes) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table = {};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      uint32_t& crc = table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0xEDB88320);
    }
    return table;
  }();
  uint32_t crc = ~0U;
  for (const char byte : bytes) crc = (crc >> 8) ^ kTable[(crc ^ static_cast<uint8_t>(byte)) & 255];
  return ~crc;
}

StatusOr<ZipDirectory> FindDirectory(std::string_view archive) {
  if (archive.size() < kZipEndSize) return DamagedArchive();
  const size_t end_at = archive.rfind(kZipEnd, archive.size() - kZipEndSize);
  if (end_at == archive.npos) return DamagedArchive();

  ByteReader end(archive, end_at + 10);
  ZipDirectory directory = {.count = end.Number(2)};
  end.Skip(4);
  directory.offset = end.Number(4);
  if (end_at < kZip64LocatorSize) return directory;
  ByteReader locator(archive, end_at - kZip64LocatorSize);
  if (locator.Bytes(4) != kZip64Locator) return directory;

  locator.Skip(4);
  ByteReader end64(archive, locator.Number(8));
  if (end64.Bytes(4) != kZip64End) return DamagedArchive();
  end64.Skip(28);
  directory.count = end64.Number(8);
  end64.Skip(8);
  directory.offset = end64.Number(8);
  if (!end64.ok()) return DamagedArchive();
  return directory;
}

StatusOr<ZipEntry> ReadEntry(ByteReader& directory) {
  if (directory.Bytes(4) != kZipEntry) return DamagedArchive();
  ZipEntry entry;
  directory.Skip(4);
  entry.is_encrypted = (directory.Number(2) & 1) != 0;
  entry.method = directory.Number(2);
  directory.Skip(4);
  entry.checksum = directory.Number(4);
  entry.packed_size = directory.Number(4);
  entry.size = directory.Number(4);
  const uint64_t name_size = directory.Number(2);
  const uint64_t extras_size = directory.Number(2);
  const uint64_t comment_size = directory.Number(2);
  directory.Skip(8);
  entry.offset = directory.Number(4);
  entry.name = directory.Bytes(name_size);
  ByteReader extras(directory.Bytes(extras_size));
  directory.Skip(comment_size);
  if (!directory.ok()) return DamagedArchive();

  while (!extras.rest().empty()) {
    const uint64_t tag = extras.Number(2);
    ByteReader extra(extras.Bytes(extras.Number(2)));
    if (tag != kZip64Tag) continue;
    for (uint64_t* field : {&entry.size, &entry.packed_size, &entry.offset}) {
      if (*field == kSeeZip64) *field = extra.Number(8);
    }
    if (!extra.ok()) return DamagedArchive();
  }
  return entry;
}

// `stream` goes on for kInflaterLookahead bytes after the deflated ones.
StatusOr<std::string> Inflate(std::string_view stream, uint64_t size) {
  if (size / kMostInflation > stream.size()) return DamagedArchive();
  if (size > INT_MAX || stream.size() > INT_MAX) {
    return Failure("a compressed array must be under 2 GiB; save it with numpy.savez");
  }
  std::string bytes(size, 0);
  const int written = stbi_zlib_decode_noheader_buffer(
      bytes.data(), static_cast<int>(size), stream.data(), static_cast<int>(stream.size()));
  if (written != static_cast<int>(size)) return DamagedArchive();
  return bytes;
}

// `entry.packed_size` is at most that of the archive.
StatusOr<std::string> Extract(std::string_view archive, const ZipEntry& entry) {
  if (entry.is_encrypted) return Failure("it is encrypted");
  if (entry.method != kStored && entry.method != kDeflated) {
    return Failure("it is compressed by zip's method ", entry.method, ", not by deflate");
  }
  ByteReader member(archive, entry.offset);
  if (member.Bytes(4) != kZipMember) return DamagedArchive();
  member.Skip(22);
  const uint64_t name_size = member.Number(2);
  member.Skip(name_size + member.Number(2));
  const bool is_stored = entry.method == kStored;
  const std::string_view packed =
      member.Bytes(entry.packed_size + (is_stored ? 0 : kInflaterLookahead));
  if (!member.ok()) return DamagedArchive();

  StatusOr<std::string> bytes = is_stored ? std::string(packed) : Inflate(packed, entry.size);
  if (bytes.ok() && Crc32(*bytes) != entry.checksum) {
    return Failure("the .npz file is damaged: a checksum is wrong");
  }
  return bytes;
}

}  // namespace

bool IsNpz(std::string_view bytes) {
  return bytes.starts_with(kZipMember) || bytes.starts_with(kZipEnd);
}

StatusOr<std::vector<Member>> UnpackNpz(std::string_view bytes) {
  LET(place, FindDirectory(bytes));
  ByteReader directory(bytes, place.offset);
  std::vector<Member> members;
  // Members that share their bytes could expand without limit.
  uint64_t unclaimed = bytes.size();
  for (uint64_t k = 0; k < place.count; ++k) {
    LET(entry, ReadEntry(directory));
    if (entry.packed_size > unclaimed) return DamagedArchive();
    unclaimed -= entry.packed_size;
    std::string_view name = entry.name;
    if (!absl::ConsumeSuffix(&name, ".npy")) continue;
    LET(member, Within(absl::StrCat("array '", name, "'"), Extract(bytes, entry)));
    members.push_back({std::string(name), std::move(member)});
  }
  if (members.empty()) return Failure("this zip file holds no .npy files");
  return members;
}

}  // namespace onnx_run
