#include "core/plan/metadata.h"

namespace ferrite::plan {
namespace {

using flatbuffers::uoffset_t;
using flatbuffers::voffset_t;

// The lists that lead from the root to each list of strings.
constexpr voffset_t kToStorageStrings[] = {stored::Plan::VT_STORAGES, stored::Storage::VT_STRINGS};
constexpr voffset_t kToAttributeStrings[] = {stored::Plan::VT_GRAPHS, stored::Graph::VT_NODES,
                                             stored::Node::VT_ATTRIBUTES,
                                             stored::Attribute::VT_STRINGS};

flatbuffers::Verifier VerifierOf(std::span<const uint8_t> metadata) {
  constexpr uoffset_t kDeepestTable = 16;
  // The offset to it, and its own offset to its vtable.
  constexpr size_t kSmallestTable = 2 * sizeof(uoffset_t);
  return {metadata.data(), metadata.size(), kDeepestTable,
          static_cast<uoffset_t>(metadata.size() / kSmallestTable)};
}

// Adds the lengths of the lists at the end of `path` to `count`. False if the way is malformed.
bool CountEntries(flatbuffers::Verifier& verifier, const flatbuffers::Table* table,
                  std::span<const voffset_t> path, size_t& count) {
  using Tables = flatbuffers::Vector<flatbuffers::Offset<flatbuffers::Table>>;
  if (!table->VerifyTableStart(verifier) || !table->VerifyOffset(verifier, path.front())) {
    return false;
  }
  const auto* list = table->GetPointer<const Tables*>(path.front());
  if (!verifier.VerifyVector(list)) return false;
  const uoffset_t size = list != nullptr ? list->size() : 0;
  if (path.size() == 1) {
    count += size;
  } else {
    for (uoffset_t k = 0; k < size; ++k) {
      if (!CountEntries(verifier, list->Get(k), path.subspan(1), count)) return false;
    }
  }
  return verifier.EndTable();
}

// FlatBuffers' verifier limits the tables that it visits, but not the strings that they list.
bool HasRoomForItsStrings(std::span<const uint8_t> metadata) {
  flatbuffers::Verifier verifier = VerifierOf(metadata);
  if (verifier.VerifyOffset(size_t{0}) == 0) return false;
  const auto* root = flatbuffers::GetRoot<flatbuffers::Table>(metadata.data());
  size_t count = 0;
  return CountEntries(verifier, root, kToStorageStrings, count) &&
         CountEntries(verifier, root, kToAttributeStrings, count) &&
         count <= metadata.size() / sizeof(uoffset_t);
}

}  // namespace

bool VerifyMetadata(std::span<const uint8_t> metadata) {
  flatbuffers::Verifier verifier = VerifierOf(metadata);
  return HasRoomForItsStrings(metadata) && stored::VerifyPlanBuffer(verifier);
}

std::string MetadataCopier::Text(const flatbuffers::String* text) {
  return Take(text->size()) ? text->str() : "";
}

std::vector<std::string> MetadataCopier::Texts(
    const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>* texts) {
  std::vector<std::string> copy;
  if (texts == nullptr) return copy;
  for (const flatbuffers::String* text : *texts) copy.push_back(Text(text));
  return copy;
}

}  // namespace ferrite::plan
