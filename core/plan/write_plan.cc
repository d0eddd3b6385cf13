#include <algorithm>
#include <array>

#include "core/base/checksum.h"
#include "core/base/write_whole.h"
#include "core/plan/header.h"
#include "core/plan/metadata.h"
#include "core/plan/plan_file.h"
#include "core/plan/verify_model.h"
#include "core/tensor/weight.h"

namespace ferrite::plan {
namespace {

using flatbuffers::Offset;

// A weight that packing pads by more than this is stored plain, and packed again on loading.
constexpr double kMostPadding = 1.1;

void NumberGraphs(const std::shared_ptr<const Graph>& graph, Numbered<const Graph>& graphs) {
  if (graphs.Has(graph.get())) return;
  ForEachSubgraph(*graph, [&](const auto& inner) { NumberGraphs(inner, graphs); });
  graphs.NumberOf(graph);
}

// Empty if the plain elements are better.
std::vector<const PackedCopy*> CopiesToStore(const Storage& storage) {
  if (storage.weight == nullptr) return {};
  storage.weight->Settle();
  std::vector<const PackedCopy*> cover = storage.weight->Cover();
  double bytes = 0;
  for (const PackedCopy* copy : cover) bytes += static_cast<double>(copy->packed->size);
  if (storage.weight->has_plain() || bytes > kMostPadding * static_cast<double>(storage.size)) {
    return {};
  }
  return cover;
}

class PlanWriter {
 public:
  explicit PlanWriter(Plan& plan) : plan_(plan) {}

  Status Save(const std::filesystem::path& path, uint64_t most_bytes) {
    out_.Finish(WriteRoot());
    FERRITE_TRY(failure_);
    const std::span metadata = std::as_bytes(std::span(out_.GetBufferPointer(), out_.GetSize()));
    if (metadata.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) {
      return Exhausted("the plan's metadata passes the limit of 2 GB");
    }
    Header header = {.metadata_bytes = metadata.size(), .metadata_checksum = Checksum(metadata)};
    header.file_bytes = header.segments_start() + segment_bytes_;
    if (header.file_bytes > most_bytes) {
      return Exhausted("the plan has ", header.file_bytes, " bytes, and the limit is ", most_bytes);
    }
    return WriteWhole(path, [&](std::ostream& file) {
      uint64_t written = 0;
      const auto append = [&](const void* data, size_t size) {
        file.write(static_cast<const char*>(data), static_cast<std::streamsize>(size));
        written += size;
      };
      const char zeros[kSegmentAlignment] = {};
      append(&header, sizeof(header));
      append(metadata.data(), metadata.size());
      append(zeros, AlignSegment(written) - written);
      for (const auto& [storage, size] : segments_) {
        append(storage->data, size);
        append(zeros, AlignSegment(written) - written);
      }
    });
  }

 private:
  template <typename Item>
  auto List(const std::vector<Item>& items) {
    std::vector<decltype(Write(items.front()))> offsets;
    for (const Item& item : items) offsets.push_back(Write(item));
    return out_.CreateVector(offsets);
  }

  Offset<flatbuffers::String> Write(const std::string& text) {
    return text.size() <= kLongestSharedString ? out_.CreateSharedString(text)
                                               : out_.CreateString(text);
  }

  static int32_t Write(ValueId id) { return id.valid() ? static_cast<int32_t>(id.index()) : -1; }

  Offset<stored::Plan> WriteRoot() {
    const Model& model = plan_.model;
    const auto graphs = List(plan_.tables.graphs.all());
    const auto storages = List(plan_.tables.storages.all());
    const auto inputs = List(model.inputs);
    const auto outputs = List(model.outputs);
    const auto initializers = List(model.initializers);
    const auto initializer_values = List(model.initializer_values);
    const auto metadata = List(model.metadata);
    const auto ranges = List(model.external_ranges);
    const auto fingerprint = Write(plan_.compiled.fingerprint);
    const auto variants = out_.CreateVector(plan_.compiled.variants);
    const auto compiled =
        stored::CreateCompiled(out_, fingerprint, variants, List(plan_.compiled.blobs));
    return stored::CreatePlan(out_, storages, graphs, inputs, outputs, initializers,
                              initializer_values, metadata, ranges, compiled, Write(model.info));
  }

  Offset<stored::Info> Write(const ModelInfo& info) {
    const std::array texts = {Write(info.producer_name), Write(info.producer_version),
                              Write(info.domain),        Write(info.description),
                              Write(info.graph_name),    Write(info.graph_description)};
    return stored::CreateInfo(out_, texts[0], texts[1], texts[2], texts[3], texts[4], texts[5],
                              info.version);
  }

  Offset<stored::Blob> Write(const std::vector<uint8_t>& blob) {
    return stored::CreateBlobDirect(out_, &blob);
  }

  Offset<stored::Entry> Write(const std::pair<std::string, std::string>& entry) {
    const auto key = Write(entry.first);
    return stored::CreateEntry(out_, key, Write(entry.second));
  }

  Offset<stored::ExternalRange> Write(const ExternalRange& range) {
    return stored::CreateExternalRange(out_, Write(range.location), range.offset, range.size,
                                       range.checksum);
  }

  Offset<stored::Dimension> Write(const DeclaredDim& dim) {
    return stored::CreateDimension(out_, dim.size, Write(dim.name));
  }

  Offset<stored::Port> Write(const Port& port) {
    const auto name = Write(port.name);
    const auto shape = port.shape ? List(*port.shape) : 0;
    return stored::CreatePort(out_, name, static_cast<uint8_t>(port.kind),
                              static_cast<uint8_t>(port.dtype), shape,
                              port.element != nullptr ? Write(*port.element) : 0);
  }

  Offset<stored::Tensor> Write(const Tensor& tensor) {
    if (!tensor.defined()) return 0;
    const Tensor dense =
        tensor.is_dense() && tensor.offset() == 0 ? tensor : tensor.Clone().value();
    return stored::CreateTensorDirect(
        out_, static_cast<uint8_t>(dense.dtype()), &dense.shape(),
        static_cast<uint32_t>(plan_.tables.storages.NumberOf(dense.storage())));
  }

  Offset<stored::Value> Write(const ValueInfo& value) {
    const auto name = Write(value.name);
    if (value.is_constant() || value.type.dtype == DType::kUndefined) {
      return stored::CreateValue(out_, name, Write(value.constant));
    }
    return stored::CreateValue(out_, name, 0, static_cast<uint8_t>(value.type.dtype),
                               out_.CreateVector(Evaluate(value.type.shape)));
  }

  Offset<stored::Attribute> Write(const Attributes::Entry& entry) {
    const Attribute& value = entry.second;
    if (std::holds_alternative<Shape>(value)) failure_ = Internal("a source graph has sizes");
    AttributeLists lists = AsLists(value);
    if (const auto* graph = std::get_if<std::shared_ptr<const Graph>>(&value)) {
      lists.ints = {static_cast<int64_t>(plan_.tables.graphs.NumberOf(*graph))};
    }
    const auto name = Write(entry.first);
    const auto ints = lists.ints.empty() ? 0 : out_.CreateVector(lists.ints);
    const auto floats = lists.floats.empty() ? 0 : out_.CreateVector(lists.floats);
    const auto strings = lists.strings.empty() ? 0 : List(lists.strings);
    const auto* tensor = std::get_if<Tensor>(&value);
    return stored::CreateAttribute(out_, name, static_cast<stored::AttributeKind>(value.index()),
                                   ints, floats, strings, tensor != nullptr ? Write(*tensor) : 0);
  }

  Offset<stored::Node> Write(const Node& node) {
    const auto op = Write(node.op);
    const auto inputs = List(node.inputs);
    const auto outputs = List(node.outputs);
    const auto attributes = List(node.attributes.entries());
    const auto name = Write(node.name);
    return stored::CreateNode(out_, op, inputs, outputs, attributes, name, Write(node.source_op),
                              node.opset);
  }

  Offset<stored::Graph> Write(const std::shared_ptr<const Graph>& graph) {
    const auto values = List(graph->values);
    const auto nodes = List(graph->nodes);
    const auto inputs = List(graph->inputs);
    return stored::CreateGraph(out_, values, nodes, inputs, List(graph->outputs));
  }

  stored::Segment AddSegment(const std::shared_ptr<Storage>& storage, size_t size) {
    segments_.emplace_back(storage, size);
    return {std::exchange(segment_bytes_, AlignSegment(segment_bytes_ + size)), size,
            Checksum({static_cast<const std::byte*>(storage->data), size})};
  }

  Offset<stored::PackedCopy> Write(const PackedCopy* copy) {
    std::vector<stored::Digit> digits;
    for (const auto& [axis, unit, stride] : copy->addressing.digits) {
      digits.emplace_back(axis, unit, stride);
    }
    const stored::Segment segment = AddSegment(copy->packed, copy->packed->size);
    const TensorView& view = copy->view;
    return stored::CreatePackedCopyDirect(out_, static_cast<uint8_t>(view.dtype), &view.shape,
                                          &view.strides, view.offset, copy->form.c_str(), &digits,
                                          copy->addressing.first, &segment);
  }

  Offset<stored::Storage> Write(const std::shared_ptr<Storage>& storage) {
    if (const std::vector<const PackedCopy*> copies = CopiesToStore(*storage); !copies.empty()) {
      return stored::CreateStorage(out_, storage->size, nullptr, List(copies));
    }
    WeightStorage* weight = storage->weight;
    const stored::Segment segment = AddSegment(weight ? weight->Restore() : storage, storage->size);
    if (weight != nullptr) weight->Settle();
    return stored::CreateStorage(out_, storage->size, &segment, 0,
                                 storage->strings ? List(*storage->strings) : 0);
  }

  Plan& plan_;
  flatbuffers::FlatBufferBuilder out_;
  std::vector<std::pair<std::shared_ptr<Storage>, size_t>> segments_;
  uint64_t segment_bytes_ = 0;
  Status failure_;
};

}  // namespace

Tables Tables::Of(const Model& model) {
  Tables tables;
  NumberGraphs(model.graph, tables.graphs);
  return tables;
}

Status WritePlan(Plan plan, const std::filesystem::path& path, uint64_t most_bytes) {
  FERRITE_TRY(Within("the model cannot be saved", VerifyModel(plan.model, plan.tables.graphs)));
  return PlanWriter(plan).Save(path, most_bytes);
}

}  // namespace ferrite::plan
