#include "core/import/import.h"

#include <algorithm>
#include <exception>
#include <fstream>
#include <new>

#include "core/base/mapped_file.h"
#include "core/base/path.h"
#include "core/import/catalogue.h"
#include "core/import/file_kind.h"
#include "core/import/graph_reader.h"
#include "core/import/metered_stream.h"
#include "core/import/survey.h"
#include "core/import/value_protos.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl.h"

namespace ferrite {
namespace {

using google::protobuf::io::CodedInputStream;
using importer::ExternalData;
using importer::kMaxProtoBytes;
using importer::TensorReader;
namespace onnx = importer::onnx;

// Protobuf, libonnx and the standard library throw. Nothing gets past here.
template <typename Function>
auto Catching(const Function& function) -> decltype(function()) {
  try {
    return function();
  } catch (const std::bad_alloc&) {
    return Exhausted("out of memory");
  } catch (const std::exception& error) {
    return Invalid(error.what());
  }
}

void AdoptWeights(onnx::GraphProto& graph, TensorReader& tensors) {
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) tensors.Adopt(tensor);
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) tensors.Adopt(*attribute.mutable_t());
      if (attribute.has_g()) AdoptWeights(*attribute.mutable_g(), tensors);
    }
  }
}

void ReadDescriptions(const onnx::ModelProto& proto, Model& model) {
  model.info = {proto.producer_name(), proto.producer_version(), proto.domain(),
                proto.doc_string(),    proto.graph().name(),     proto.graph().doc_string(),
                proto.model_version()};
  for (const onnx::StringStringEntryProto& entry : proto.metadata_props()) {
    model.metadata.emplace_back(entry.key(), entry.value());
  }
}

// `stream` reads `bytes`.
StatusOr<Model> Import(CodedInputStream& stream, std::span<const std::byte> bytes,
                       const std::string& name, ExternalData external,
                       const ImportOptions& options) {
  // A subgraph is three messages deep. The margin lets a model just over the limit be told so.
  stream.SetRecursionLimit(kMaxNesting * 3 + 64);
  google::protobuf::Arena arena;
  auto& proto = importer::NewProto<onnx::ModelProto>(arena);
  if (bytes.size() > kMaxProtoBytes || !proto.ParseFromCodedStream(&stream) ||
      !stream.ConsumedEntireMessage() || !proto.has_graph()) {
    FERRITE_TRY(importer::CheckNesting(proto));
    return importer::WhyNotAModel(bytes, name);
  }
  const importer::Catalogue catalogue(proto, options.custom_operators);
  FERRITE_TRY(importer::SurveyGraph(proto.graph(), catalogue));
  external.ReportTo(options.meter.Part("reading weights", 0.5, 1));
  TensorReader tensors(std::move(external), options.memory_budget);
  AdoptWeights(*proto.mutable_graph(), tensors);
  FERRITE_ASSIGN(Model model, importer::ReadGraph(proto.graph(), catalogue, tensors));
  ReadDescriptions(proto, model);
  model.external_ranges = tensors.external().ranges();
  return model;
}

bool IsUnchanged(const ExternalData& data, std::span<const ExternalRange> ranges) {
  return std::ranges::all_of(ranges, [&](const auto& range) { return data.StillHas(range); });
}

}  // namespace

bool IsUnchangedBeside(const std::string& path, std::span<const ExternalRange> ranges) {
  return IsUnchanged(ExternalData::Beside(path), ranges);
}

bool IsUnchangedIn(const std::string& data_folder, std::span<const ExternalRange> ranges) {
  return IsUnchanged(ExternalData::InFolder(data_folder), ranges);
}

StatusOr<Model> ImportModel(const std::string& path, const ImportOptions& options) {
  return Catching([&]() -> StatusOr<Model> {
    FERRITE_ASSIGN(const MappedFile mapped, MappedFile::Open(path));
    // Parsing from the mapping would keep a second copy of the weights resident.
    constexpr int kBlockSize = 128 * 1024;
    std::ifstream file(PathFromUtf8(path), std::ios::binary);
    google::protobuf::io::IstreamInputStream blocks(&file, kBlockSize);
    importer::MeteredStream metered(blocks, mapped.bytes().size(),
                                    options.meter.Part("reading the model", 0, 0.5));
    CodedInputStream stream(&metered);
    StatusOr<Model> model =
        Import(stream, mapped.bytes(), path, ExternalData::Beside(path), options);
    FERRITE_TRY(metered.stopped());
    return model;
  });
}

StatusOr<Model> ImportModel(std::span<const std::byte> bytes, const std::string& data_folder,
                            const ImportOptions& options) {
  return Catching([&]() -> StatusOr<Model> {
    CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                            static_cast<int>(std::min(bytes.size(), kMaxProtoBytes)));
    return Import(stream, bytes, "the buffer", ExternalData::InFolder(data_folder), options);
  });
}

StatusOr<NamedValue> DecodeValue(std::span<const std::byte> bytes, ValueKind kind) {
  return Catching([&] { return importer::ParseValue(bytes, kind); });
}

StatusOr<std::string> EncodeValue(const NamedValue& named, ValueKind kind) {
  return Catching([&] { return importer::SerialiseValue(named, kind); });
}

}  // namespace ferrite
