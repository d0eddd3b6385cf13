#include <algorithm>
#include <cstring>

#include "core/base/checksum.h"
#include "core/plan/header.h"
#include "core/plan/plan_file.h"
#include "core/plan/plan_generated.h"
#include "core/plan/verify_model.h"
#include "core/tensor/weight.h"

namespace ferrite::plan {
namespace {

// A list that is absent is empty.
template <typename T>
std::vector<T> CopyOf(const flatbuffers::Vector<T>* stored) {
  std::vector<T> copy(stored != nullptr ? stored->size() : 0);
  // The verifier does not check the alignment of a list's elements.
  if (!copy.empty()) std::memcpy(copy.data(), stored->Data(), copy.size() * sizeof(T));
  return copy;
}

std::vector<std::string> CopyOf(
    const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>* stored) {
  std::vector<std::string> copy;
  if (stored == nullptr) return copy;
  for (const flatbuffers::String* text : *stored) copy.push_back(text->str());
  return copy;
}

std::vector<ValueId> IdsOf(const flatbuffers::Vector<int32_t>* stored) {
  std::vector<ValueId> ids;
  for (const int32_t number : *stored) ids.push_back(number < 0 ? ValueId() : ValueId(number));
  return ids;
}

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
  PlanReader(std::span<const std::byte> segments, const std::shared_ptr<const void>& owner,
             bool check_weights)
      : segments_(segments), owner_(owner), check_weights_(check_weights) {}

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
      model.metadata.emplace_back(entry->key()->str(), entry->value()->str());
    }
    if (const stored::Info* info = root.info()) {
      model.info = {info->producer_name()->str(),
                    info->producer_version()->str(),
                    info->domain()->str(),
                    info->description()->str(),
                    info->graph_name()->str(),
                    info->graph_description()->str(),
                    info->version()};
    }
    for (const stored::ExternalRange* range : *root.external_ranges()) {
      model.external_ranges.push_back(
          {range->location()->str(), range->offset(), range->size(), range->checksum()});
    }
    FERRITE_TRY(VerifyModel(model, plan_.tables.graphs));
    if (const stored::Compiled* compiled = root.compiled()) {
      plan_.compiled = {compiled->fingerprint()->str(), CopyOf(compiled->variants())};
      for (const stored::Blob* blob : *compiled->blobs()) {
        plan_.compiled.blobs.push_back(CopyOf(blob->bytes()));
      }
    }
    return std::move(plan_);
  }

 private:
  struct Mapped : Storage {
    std::shared_ptr<const void> owner;
  };

  template <typename Stored, typename T>
  Status ReadEach(const flatbuffers::Vector<Stored>& list, std::vector<T>& items) {
    items.reserve(list.size());
    for (const auto* each : list) {
      FERRITE_ASSIGN(items.emplace_back(), Read(*each));
    }
    return OkStatus();
  }

  StatusOr<std::shared_ptr<Storage>> Read(const stored::Segment& segment) const {
    if (segment.offset() > segments_.size() ||
        segment.size() > segments_.size() - segment.offset() ||
        segment.offset() % kSegmentAlignment != 0) {
      return Invalid("a weight lies outside the file");
    }
    const std::span bytes = segments_.subspan(segment.offset(), segment.size());
    if (check_weights_ && Checksum(bytes) != segment.checksum()) {
      return Invalid("the ", bytes.size(), " bytes of a weight fail their checksum");
    }
    return std::make_shared<Mapped>(
        Mapped{{const_cast<std::byte*>(bytes.data()), bytes.size()}, owner_});
  }

  StatusOr<PackedCopy> Read(const stored::PackedCopy& stored) const {
    FERRITE_ASSIGN(const DType dtype, SupportedDType(stored.dtype()));
    PackedCopy copy = {{dtype, CopyOf(stored.shape()), CopyOf(stored.strides()), stored.offset()},
                       stored.form()->str(),
                       {.first = stored.first()}};
    for (const stored::Digit* digit : *stored.digits()) {
      copy.addressing.digits.push_back(
          {static_cast<int>(digit->axis()), digit->unit(), digit->stride()});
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
    if (stored.strings() != nullptr) return WithStrings(plain, CopyOf(stored.strings()));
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

  StatusOr<Tensor> Read(const stored::Tensor& stored) const {
    FERRITE_ASSIGN(const DType dtype, SupportedDType(stored.dtype()));
    std::vector<int64_t> shape = CopyOf(stored.shape());
    FERRITE_ASSIGN(const size_t bytes, CheckedByteSize(dtype, shape));
    const auto& storages = plan_.tables.storages.all();
    if (stored.storage() >= storages.size() || storages[stored.storage()]->size < bytes ||
        (dtype == DType::kString && storages[stored.storage()]->strings == nullptr)) {
      return Invalid("a tensor lacks its elements");
    }
    return Tensor(dtype, std::move(shape), storages[stored.storage()]);
  }

  StatusOr<ValueInfo> Read(const stored::Value& stored) const {
    ValueInfo value = {stored.name()->str()};
    if (stored.constant() != nullptr) {
      FERRITE_ASSIGN(value.constant, Read(*stored.constant()));
      value.type = value.constant.type();
      return value;
    }
    FERRITE_ASSIGN(value.type.dtype, DTypeOrNone(stored.dtype()));
    for (const int64_t size : CopyOf(stored.shape())) value.type.shape.emplace_back(size);
    return value;
  }

  StatusOr<Attribute> Read(const stored::Attribute& stored) const {
    using Kind = stored::AttributeKind;
    std::vector<int64_t> ints = CopyOf(stored.ints());
    const auto& graphs = plan_.tables.graphs.all();
    switch (stored.kind()) {
      case Kind::Int:
        return Only(std::move(ints));
      case Kind::Float:
        return Only(CopyOf(stored.floats()));
      case Kind::String:
        return Only(CopyOf(stored.strings()));
      case Kind::Ints:
        return ints;
      case Kind::Floats:
        return CopyOf(stored.floats());
      case Kind::Strings:
        return CopyOf(stored.strings());
      case Kind::Tensor:
        if (stored.tensor() == nullptr) break;
        return Read(*stored.tensor());
      case Kind::Graph:
        if (ints.size() != 1 || static_cast<size_t>(ints.front()) >= graphs.size()) break;
        return graphs[ints.front()];
    }
    return Invalid("attribute '", stored.name()->str(), "' has no value");
  }

  StatusOr<Node> Read(const stored::Node& stored) const {
    Node node = {.op = stored.op()->str(),
                 .inputs = IdsOf(stored.inputs()),
                 .outputs = IdsOf(stored.outputs()),
                 .name = stored.name()->str(),
                 .source_op = stored.source_op()->str(),
                 .opset = stored.opset()};
    for (const stored::Attribute* attribute : *stored.attributes()) {
      FERRITE_ASSIGN(Attribute value, Read(*attribute));
      node.attributes.Set(attribute->name()->str(), std::move(value));
    }
    return node;
  }

  StatusOr<std::shared_ptr<const Graph>> Read(const stored::Graph& stored) {
    Graph graph = {.inputs = IdsOf(stored.inputs()), .outputs = IdsOf(stored.outputs())};
    FERRITE_TRY(ReadEach(*stored.values(), graph.values));
    FERRITE_TRY(ReadEach(*stored.nodes(), graph.nodes));
    return std::make_shared<const Graph>(std::move(graph));
  }

  // The verifier has limited the depth.
  StatusOr<Port> Read(const stored::Port& stored) const {
    Port port = {.name = stored.name()->str(), .kind = static_cast<ValueKind>(stored.kind())};
    FERRITE_ASSIGN(port.dtype, DTypeOrNone(stored.dtype()));
    if (stored.shape() != nullptr) {
      port.shape.emplace();
      for (const stored::Dimension* dim : *stored.shape()) {
        port.shape->push_back({dim->size(), dim->name()->str()});
      }
    }
    if (stored.element() == nullptr) return port;
    FERRITE_ASSIGN(Port element, Read(*stored.element()));
    port.element = std::make_shared<const Port>(std::move(element));
    return port;
  }

  std::span<const std::byte> segments_;
  const std::shared_ptr<const void>& owner_;
  bool check_weights_;
  Plan plan_;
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
  constexpr int kDeepestTable = 16;
  flatbuffers::Verifier verifier(metadata.data(), metadata.size(), kDeepestTable,
                                 static_cast<flatbuffers::uoffset_t>(metadata.size()));
  if (!stored::VerifyPlanBuffer(verifier)) return Invalid("the plan's metadata is malformed");
  StatusOr<Plan> plan = PlanReader(bytes.subspan(header.segments_start()), owner, check_weights)
                            .Read(*stored::GetPlan(metadata.data()));
  if (!absl::IsInvalidArgument(plan.status())) return plan;
  return Within("the plan is damaged", plan.status());
}

}  // namespace ferrite::plan
