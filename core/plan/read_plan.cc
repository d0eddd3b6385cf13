#include <algorithm>
#include <cstring>
#include <utility>

#include "core/base/checksum.h"
#include "core/plan/header.h"
#include "core/plan/metadata.h"
#include "core/plan/plan_file.h"
#include "core/plan/verify_model.h"
#include "core/tensor/weight.h"

namespace ferrite::plan {
namespace {

StatusOr<DType> DTypeOrNone(uint8_t number) {
  return number == 0 ? DType::kUndefined : SupportedDType(number);
}

template <typename T>
StatusOr<Attribute> Only(std::vector<T> list) {
  if (list.size() != 1) return Invalid("a scalar attribute has ", list.size(), " values");
  return std::move(list.front());
}

class PlanReader {
 public:
  PlanReader(MetadataCopier& copier, std::span<const std::byte> segments,
             const std::shared_ptr<const void>& owner, bool check_weights)
      : copier_(copier), segments_(segments), owner_(owner), check_weights_(check_weights) {}

  StatusOr<Plan> Read(const stored::Plan& root) {
    Model& model = plan_.model;
    for (const stored::Storage* each : *root.storages()) {
      FERRITE_ASSIGN(const std::shared_ptr<Storage> storage, Read(*each));
      plan_.tables.storages.NumberOf(storage);
    }
    for (const stored::Graph* each : *root.graphs()) {
      FERRITE_ASSIGN(model.graph, Read(*each));
      plan_.tables.graphs.NumberOf(model.graph);
    }
    if (model.graph == nullptr) return Invalid("it has no graph");
    FERRITE_TRY(ReadEach(*root.inputs(), model.inputs));
    FERRITE_TRY(ReadEach(*root.outputs(), model.outputs));
    FERRITE_TRY(ReadEach(*root.initializers(), model.initializers));
    model.initializer_values = IdsOf(root.initializer_values());
    for (const stored::Entry* entry : *root.metadata()) {
      model.metadata.emplace_back(copier_.Text(entry->key()), copier_.Text(entry->value()));
    }
    if (const stored::Info* info = root.info()) {
      model.info = {copier_.Text(info->producer_name()),
                    copier_.Text(info->producer_version()),
                    copier_.Text(info->domain()),
                    copier_.Text(info->description()),
                    copier_.Text(info->graph_name()),
                    copier_.Text(info->graph_description()),
                    info->version()};
    }
    for (const stored::ExternalRange* range : *root.external_ranges()) {
      model.external_ranges.push_back(
          {copier_.Text(range->location()), range->offset(), range->size(), range->checksum()});
    }
    FERRITE_TRY(VerifyModel(model, plan_.tables.graphs));
    if (const stored::Compiled* compiled = root.compiled()) {
      plan_.compiled = {copier_.Text(compiled->fingerprint()), copier_.List(compiled->variants())};
      for (const stored::Blob* blob : *compiled->blobs()) {
        plan_.compiled.blobs.push_back(copier_.List(blob->bytes()));
      }
    }
    return std::move(plan_);
  }

 private:
  struct Mapped : Storage {
    std::shared_ptr<const void> owner;
  };
  struct Nesting {
    int depth = 0;  // Of the graphs inside this one.
    bool is_held = false;
  };

  std::vector<ValueId> IdsOf(const flatbuffers::Vector<int32_t>* stored) {
    std::vector<ValueId> ids;
    for (const int32_t number : copier_.List(stored)) {
      ids.push_back(number < 0 ? ValueId() : ValueId(number));
    }
    return ids;
  }

  template <typename Stored, typename T>
  Status ReadEach(const flatbuffers::Vector<Stored>& list, std::vector<T>& items) {
    items.reserve(list.size());
    for (const auto* each : list) {
      FERRITE_ASSIGN(items.emplace_back(), Read(*each));
    }
    return OkStatus();
  }

  StatusOr<std::shared_ptr<Storage>> Read(const stored::Segment& segment) {
    if (segment.offset() > segments_.size() ||
        segment.size() > segments_.size() - segment.offset() ||
        segment.offset() % kSegmentAlignment != 0) {
      return Invalid("a weight lies outside the file");
    }
    segment_bytes_ += segment.size();
    if (segment_bytes_ > segments_.size()) return Invalid("its weights overlap");
    const std::span bytes = segments_.subspan(segment.offset(), segment.size());
    if (check_weights_ && Checksum(bytes) != segment.checksum()) {
      return Invalid("the ", bytes.size(), " bytes of a weight fail their checksum");
    }
    return std::make_shared<Mapped>(
        Mapped{{const_cast<std::byte*>(bytes.data()), bytes.size()}, owner_});
  }

  StatusOr<PackedCopy> Read(const stored::PackedCopy& stored) {
    FERRITE_ASSIGN(const DType dtype, SupportedDType(stored.dtype()));
    PackedCopy copy = {
        {dtype, copier_.List(stored.shape()), copier_.List(stored.strides()), stored.offset()},
        copier_.Text(stored.form()),
        {.first = stored.first()}};
    for (const stored::Digit& digit : copier_.List(stored.digits())) {
      copy.addressing.digits.push_back(
          {static_cast<int>(digit.axis()), digit.unit(), digit.stride()});
    }
    FERRITE_ASSIGN(copy.packed, Read(*stored.segment()));
    return copy;
  }

  StatusOr<std::shared_ptr<Storage>> Read(const stored::Storage& stored) {
    if (stored.copies() != nullptr) {
      std::vector<PackedCopy> copies;
      FERRITE_TRY(ReadEach(*stored.copies(), copies));
      return WeightStorage::Of(std::move(copies), stored.size());
    }
    if (stored.segment() == nullptr || stored.segment()->size() != stored.size()) {
      return Invalid("a weight lacks its bytes");
    }
    FERRITE_ASSIGN(std::shared_ptr<Storage> plain, Read(*stored.segment()));
    if (stored.strings() != nullptr) return WithStrings(plain, copier_.Texts(stored.strings()));
    return AsWeight({DType::kUint8, {static_cast<int64_t>(plain->size)}, plain}).storage();
  }

  static StatusOr<std::shared_ptr<Storage>> WithStrings(const std::shared_ptr<Storage>& mapped,
                                                        std::vector<std::string> table) {
    const auto count = static_cast<int64_t>(mapped->size / sizeof(uint32_t));
    FERRITE_ASSIGN(const Tensor codes, Tensor(DType::kUint32, {count}, mapped).Clone());
    const auto is_outside = [&](int64_t code) { return code >= std::ssize(table); };
    if (table.empty() || !table.front().empty() ||
        std::ranges::any_of(codes.ToInts(), is_outside)) {
      return Invalid("a string is outside its table");
    }
    codes.storage()->strings = std::make_shared<const std::vector<std::string>>(std::move(table));
    return codes.storage();
  }

  StatusOr<Tensor> Read(const stored::Tensor& stored) {
    FERRITE_ASSIGN(const DType dtype, SupportedDType(stored.dtype()));
    std::vector<int64_t> shape = copier_.List(stored.shape());
    FERRITE_ASSIGN(const size_t bytes, CheckedByteSize(dtype, shape));
    const auto& storages = plan_.tables.storages.all();
    if (stored.storage() >= storages.size() || storages[stored.storage()]->size < bytes ||
        (dtype == DType::kString && storages[stored.storage()]->strings == nullptr)) {
      return Invalid("a tensor lacks its elements");
    }
    return Tensor(dtype, std::move(shape), storages[stored.storage()]);
  }

  StatusOr<ValueInfo> Read(const stored::Value& stored) {
    ValueInfo value = {copier_.Text(stored.name())};
    if (stored.constant() != nullptr) {
      FERRITE_ASSIGN(value.constant, Read(*stored.constant()));
      value.type = value.constant.type();
      return value;
    }
    FERRITE_ASSIGN(value.type.dtype, DTypeOrNone(stored.dtype()));
    for (const int64_t size : copier_.List(stored.shape())) value.type.shape.emplace_back(size);
    return value;
  }

  StatusOr<Attribute> Read(const stored::Attribute& stored) {
    using Kind = stored::AttributeKind;
    std::vector<int64_t> ints = copier_.List(stored.ints());
    switch (stored.kind()) {
      case Kind::Int:
        return Only(std::move(ints));
      case Kind::Float:
        return Only(copier_.List(stored.floats()));
      case Kind::String:
        return Only(copier_.Texts(stored.strings()));
      case Kind::Ints:
        return ints;
      case Kind::Floats:
        return copier_.List(stored.floats());
      case Kind::Strings:
        return copier_.Texts(stored.strings());
      case Kind::Tensor:
        if (stored.tensor() == nullptr) break;
        return Read(*stored.tensor());
      case Kind::Graph:
        if (ints.size() != 1 || static_cast<size_t>(ints.front()) >= nestings_.size()) break;
        return Hold(ints.front());
    }
    return Invalid("attribute '", copier_.Text(stored.name()), "' has no value");
  }

  // Makes an earlier graph part of the one that is being read. The depth cannot wait for
  // VerifyModel, because even destroying graphs recurses over it.
  StatusOr<Attribute> Hold(size_t number) {
    Nesting& inner = nestings_[number];
    if (std::exchange(inner.is_held, true)) return Invalid("a graph is held twice");
    depth_ = std::max(depth_, inner.depth + 1);
    if (depth_ > kMaxNesting) {
      return Exhausted("the plan's graphs nest deeper than the limit of ", kMaxNesting);
    }
    return plan_.tables.graphs.all()[number];
  }

  StatusOr<Node> Read(const stored::Node& stored) {
    Node node = {.op = copier_.Text(stored.op()),
                 .inputs = IdsOf(stored.inputs()),
                 .outputs = IdsOf(stored.outputs()),
                 .name = copier_.Text(stored.name()),
                 .source_op = copier_.Text(stored.source_op()),
                 .opset = stored.opset()};
    FERRITE_TRY(CheckAttributeCount(stored.attributes()->size()));
    for (const stored::Attribute* attribute : *stored.attributes()) {
      FERRITE_ASSIGN(Attribute value, Read(*attribute));
      node.attributes.Set(copier_.Text(attribute->name()), std::move(value));
    }
    return node;
  }

  StatusOr<std::shared_ptr<const Graph>> Read(const stored::Graph& stored) {
    Graph graph = {.inputs = IdsOf(stored.inputs()), .outputs = IdsOf(stored.outputs())};
    FERRITE_TRY(ReadEach(*stored.values(), graph.values));
    FERRITE_TRY(ReadEach(*stored.nodes(), graph.nodes));
    nestings_.push_back({std::exchange(depth_, 0)});
    return std::make_shared<const Graph>(std::move(graph));
  }

  // The verifier has limited the depth.
  StatusOr<Port> Read(const stored::Port& stored) {
    Port port = {.name = copier_.Text(stored.name()),
                 .kind = static_cast<ValueKind>(stored.kind())};
    FERRITE_ASSIGN(port.dtype, DTypeOrNone(stored.dtype()));
    if (stored.shape() != nullptr) {
      port.shape.emplace();
      for (const stored::Dimension* dim : *stored.shape()) {
        port.shape->push_back({dim->size(), copier_.Text(dim->name())});
      }
    }
    if (stored.element() == nullptr) return port;
    FERRITE_ASSIGN(Port element, Read(*stored.element()));
    port.element = std::make_shared<const Port>(std::move(element));
    return port;
  }

  MetadataCopier& copier_;
  std::span<const std::byte> segments_;
  const std::shared_ptr<const void>& owner_;
  bool check_weights_;
  Plan plan_;
  size_t segment_bytes_ = 0;       // Of those that have been read.
  std::vector<Nesting> nestings_;  // By graph.
  int depth_ = 0;                  // Of the graph that is being read.
};

StatusOr<Header> ReadHeader(std::span<const std::byte> bytes) {
  Header header;
  if (bytes.size() < sizeof(header)) {
    return Invalid("the plan is truncated: it has only ", bytes.size(), " bytes");
  }
  std::memcpy(&header, bytes.data(), sizeof(header));
  if (header.magic != kMagic || header.version == 0) return Invalid("the plan's header is damaged");
  if (header.version > kFormatVersion) {
    return Unsupported("the plan has format version ", header.version,
                       ", but the newest that Ferrite knows is ", kFormatVersion);
  }
  if (header.file_bytes != bytes.size()) {
    return Invalid("the plan is ", header.file_bytes > bytes.size() ? "truncated" : "damaged",
                   ": it has ", bytes.size(), " bytes, and should have ", header.file_bytes);
  }
  if (header.metadata_bytes >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      header.segments_start() > bytes.size()) {
    return Invalid("the plan's header is damaged");
  }
  return header;
}

}  // namespace

bool IsPlan(std::span<const std::byte> bytes) {
  constexpr size_t kBeforeLineEnd = 6;
  return !bytes.empty() &&
         std::memcmp(bytes.data(), kMagic.data(), std::min(bytes.size(), kBeforeLineEnd)) == 0;
}

StatusOr<Plan> ReadPlan(std::span<const std::byte> bytes, const std::shared_ptr<const void>& owner,
                        bool check_weights) {
  FERRITE_ASSIGN(const Header header, ReadHeader(bytes));
  // A copy cannot change once it has been verified.
  const auto* first = reinterpret_cast<const uint8_t*>(bytes.data()) + sizeof(header);
  const std::vector<uint8_t> metadata(first, first + header.metadata_bytes);
  if (Checksum(std::as_bytes(std::span(metadata))) != header.metadata_checksum) {
    return Invalid("the plan is damaged: its metadata fails its checksum");
  }
  if (!VerifyMetadata(metadata)) return Invalid("the plan's metadata is malformed");
  MetadataCopier copier(metadata.size());
  StatusOr<Plan> plan =
      PlanReader(copier, bytes.subspan(header.segments_start()), owner, check_weights)
          .Read(*stored::GetPlan(metadata.data()));
  if (copier.overdrawn()) return Invalid("the plan's metadata repeats its strings or lists");
  if (!absl::IsInvalidArgument(plan.status())) return plan;
  return Within("the plan is damaged", plan.status());
}

}  // namespace ferrite::plan
