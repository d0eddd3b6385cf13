#include "core/import/survey.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "core/import/value_protos.h"

namespace ferrite::importer {
namespace {

// What some nodes amount to once inlined. These numbers can pass any integer.
struct Tally {
  double nodes = 0;
  double bytes = 0;  // Without tensors, which every inlining shares.
  // How many copies are made of each attribute of the enclosing function.
  std::map<std::string_view, double> references;

  void Add(const Tally& other, double copies = 1) {
    nodes += copies * other.nodes;
    bytes += copies * other.bytes;
    for (const auto& [name, count] : other.references) references[name] += copies * count;
  }

  void AddName(const std::string& name) {
    constexpr size_t kOverhead = 32;
    AddBytes(name.size() + kOverhead);
  }
  void AddBytes(size_t count) { bytes += static_cast<double>(count); }

  Status Check() const {
    if (nodes > kMaxNodes) {
      return Exhausted("with its functions inlined, the model passes the limit of ", kMaxNodes,
                       " nodes");
    }
    if (bytes <= kMaxProtoBytes) return OkStatus();
    return Exhausted(
        "with its functions inlined, the model's names and attributes pass the limit of 2 GB");
  }
};

// Visits each function once, however often it is called.
class Survey {
 public:
  explicit Survey(const Catalogue& catalogue) : catalogue_(catalogue) {}

  Status Run(const onnx::GraphProto& graph) {
    FERRITE_TRY(VisitGraph(graph, {}).status());
    if (unsupported_.empty()) return OkStatus();
    return Unsupported(
        unsupported_.size() == 1 ? "unsupported operator " : "unsupported operators ",
        absl::StrJoin(unsupported_, ", "));
  }

 private:
  struct Place {
    const onnx::FunctionProto* function = nullptr;
    int depth = 0;
    // Inside one of ONNX's own functions: the node of the model that is to blame for it.
    const std::string* blamed = nullptr;
  };

  StatusOr<Tally> VisitGraph(const onnx::GraphProto& graph, Place place) {
    FERRITE_ASSIGN(Tally tally, VisitNodes(graph.node(), place));
    for (const auto* ports : {&graph.input(), &graph.output()}) {
      for (const onnx::ValueInfoProto& port : *ports) {
        tally.AddName(port.name());
        tally.AddBytes(port.type().ByteSizeLong());
      }
    }
    for (const auto& tensor : graph.initializer()) tally.AddName(tensor.name());
    for (const auto& tensor : graph.sparse_initializer()) tally.AddName(tensor.values().name());
    return tally;
  }

  StatusOr<Tally> VisitNodes(const Repeated<onnx::NodeProto>& nodes, Place place) {
    FERRITE_TRY(CheckNesting(place.depth));
    Tally tally;
    for (const onnx::NodeProto& node : nodes) {
      FERRITE_TRY(VisitNode(node, place, tally));
      FERRITE_TRY(tally.Check());
    }
    return tally;
  }

  Status VisitNode(const onnx::NodeProto& node, Place place, Tally& tally) {
    FERRITE_ASSIGN(const Callee callee, catalogue_.Find(node, place.function));
    ++tally.nodes;
    tally.AddName(node.name());
    tally.AddBytes(node.op_type().size() + node.domain().size() + node.overload().size());
    for (const std::string& name : node.input()) tally.AddName(name);
    for (const std::string& name : node.output()) tally.AddName(name);

    const Tally* body = nullptr;
    if (!callee.supported || callee.body != nullptr) {
      const std::string label =
          absl::StrCat(node.op_type(), " (", node.domain().empty() ? "ai.onnx" : node.domain(),
                       ", opset ", callee.opset, ")");
      const std::string* blamed = place.blamed != nullptr ? place.blamed : &label;
      if (callee.body == nullptr) {
        unsupported_.insert(*blamed);
      } else {
        const Place inside = {callee.body, place.depth + 1, callee.signature ? blamed : nullptr};
        FERRITE_ASSIGN(body, VisitFunction(inside));
        tally.nodes += body->nodes;
        // A node without a name takes its caller's.
        tally.bytes += body->bytes + body->nodes * static_cast<double>(node.name().size());
      }
    }
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      FERRITE_ASSIGN(const Tally value, VisitAttribute(attribute, place));
      tally.Add(value, body != nullptr ? Copies(*body, attribute) : 1);
    }
    return OkStatus();
  }

  static double Copies(const Tally& body, const onnx::AttributeProto& attribute) {
    const auto found = body.references.find(attribute.name());
    return found != body.references.end() ? found->second : 1;
  }

  StatusOr<Tally> VisitAttribute(const onnx::AttributeProto& attribute, Place place) {
    Tally tally;
    if (attribute.has_g()) {
      ++place.depth;
      FERRITE_ASSIGN(tally, VisitGraph(attribute.g(), place));
    }
    if (!attribute.ref_attr_name().empty()) ++tally.references[attribute.ref_attr_name()];
    tally.AddBytes(attribute.name().size() + attribute.ref_attr_name().size());
    tally.AddName(attribute.s());
    for (const std::string& text : attribute.strings()) tally.AddName(text);
    tally.bytes += 8.0 * attribute.ints_size() + 4.0 * attribute.floats_size();
    return tally;
  }

  StatusOr<const Tally*> VisitFunction(Place place) {
    const onnx::FunctionProto& function = *place.function;
    const auto [entry, is_new] = visited_.try_emplace(&function);
    if (!is_new) {
      if (!entry->second) return Invalid("function '", function.name(), "' is recursive");
      return &*entry->second;
    }
    FERRITE_ASSIGN(Tally tally, VisitNodes(function.node(), place));
    for (const std::string& name : function.input()) tally.AddName(name);
    // Defaults count as used, even where a caller replaces them.
    for (const onnx::AttributeProto& attribute : function.attribute_proto()) {
      FERRITE_ASSIGN(const Tally value, VisitAttribute(attribute, place));
      if (value.nodes > 0 && !value.references.empty()) {
        return Unsupported("function '", function.name(), "': the default of '", attribute.name(),
                           "' refers to an attribute");
      }
      tally.Add(value, Copies(tally, attribute));
    }
    FERRITE_TRY(tally.Check());
    return &entry->second.emplace(std::move(tally));
  }

  const Catalogue& catalogue_;
  std::set<std::string> unsupported_;
  // Empty while the function is being visited.
  std::map<const onnx::FunctionProto*, std::optional<Tally>> visited_;
};

// Protobuf has limited the depth.
int WrittenDepth(const Repeated<onnx::NodeProto>& nodes) {
  int depth = 0;
  for (const onnx::NodeProto& node : nodes) {
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) depth = std::max(depth, 1 + WrittenDepth(attribute.g().node()));
    }
  }
  return depth;
}

}  // namespace

Status SurveyGraph(const onnx::GraphProto& graph, const Catalogue& catalogue) {
  return Survey(catalogue).Run(graph);
}

Status CheckNesting(int depth) {
  if (depth <= kMaxNesting) return OkStatus();
  return Exhausted("subgraphs and functions nest deeper than the limit of ", kMaxNesting);
}

Status CheckNesting(const onnx::ModelProto& model) {
  for (const onnx::FunctionProto& function : model.functions()) {
    FERRITE_TRY(CheckNesting(WrittenDepth(function.node())));
  }
  return CheckNesting(WrittenDepth(model.graph().node()));
}

}  // namespace ferrite::importer
