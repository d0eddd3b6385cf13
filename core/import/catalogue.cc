#include "core/import/catalogue.h"

#include <set>

#include "absl/strings/str_join.h"
#include "core/import/upgrade.h"
#include "core/ops/host_operators.h"
#include "core/ops/registry.h"

namespace ferrite::importer {
namespace {

std::optional<int64_t> ImportedVersion(const Repeated<onnx::OperatorSetIdProto>& imports,
                                       const std::string& domain) {
  for (const onnx::OperatorSetIdProto& entry : imports) {
    if (CanonicalDomain(entry.domain()) == domain) return entry.version();
  }
  return std::nullopt;
}

bool IsDefined(std::string_view op) {
  return op == "Constant" || ops::IsHostOperator(op) ||
         ops::FindOperator(NewestName(op)) != nullptr;
}

// What some nodes amount to once inlined.
struct Tally {
  int64_t nodes = 0;
  std::set<std::string> unsupported;
};

// Visits each function once, however often it is called.
class Survey {
 public:
  explicit Survey(const Catalogue& catalogue) : catalogue_(catalogue) {}

  Status Visit(const Repeated<onnx::NodeProto>& nodes, const onnx::FunctionProto* function,
               int depth, Tally& tally) {
    FERRITE_TRY(CheckNesting(depth));
    for (const onnx::NodeProto& node : nodes) {
      FERRITE_ASSIGN(Callee callee, catalogue_.Find(node, function));
      ++tally.nodes;
      if (callee.body != nullptr) {
        FERRITE_ASSIGN(const Tally body, VisitFunction(*callee.body, depth + 1));
        tally.nodes += body.nodes;
        if (callee.signature) {
          callee.supported = body.unsupported.empty();
        } else {
          tally.unsupported.insert(body.unsupported.begin(), body.unsupported.end());
        }
      }
      if (!callee.supported) {
        tally.unsupported.insert(absl::StrCat(node.op_type(), " (",
                                              node.domain().empty() ? "ai.onnx" : node.domain(),
                                              ", opset ", callee.opset, ")"));
      }
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) FERRITE_TRY(Visit(attribute.g().node(), function, depth + 1, tally));
      }
      FERRITE_TRY(CheckNodeCount(tally.nodes));
    }
    return OkStatus();
  }

 private:
  StatusOr<Tally> VisitFunction(const onnx::FunctionProto& function, int depth) {
    const auto [entry, is_new] = visited_.try_emplace(&function);
    if (!is_new) {
      if (!entry->second) return Invalid("function '", function.name(), "' is recursive");
      return *entry->second;
    }
    Tally tally;
    FERRITE_TRY(Visit(function.node(), &function, depth, tally));
    visited_[&function] = tally;
    return tally;
  }

  const Catalogue& catalogue_;
  // Empty while the function is being visited.
  HashMap<const onnx::FunctionProto*, std::optional<Tally>> visited_;
};

}  // namespace

Catalogue::Catalogue(const onnx::ModelProto& model, std::set<std::string> custom_operators)
    : model_(model), custom_operators_(std::move(custom_operators)) {
  for (const onnx::FunctionProto& function : model.functions()) {
    functions_[{CanonicalDomain(function.domain()), function.name(), function.overload()}] =
        &function;
  }
}

StatusOr<int> Catalogue::Opset(const std::string& domain,
                               const onnx::FunctionProto* function) const {
  std::optional<int64_t> version;
  if (function != nullptr) version = ImportedVersion(function->opset_import(), domain);
  if (!version) version = ImportedVersion(model_.opset_import(), domain);
  if (!domain.empty()) return static_cast<int>(version.value_or(1));

  // The first two versions of the format had no opset imports.
  if (!version && model_.ir_version() < 3) return 1;
  if (version.value_or(0) < 1) return Invalid("the model does not say which opset it uses");
  if (*version > NewestOpset()) {
    return Unsupported("the model uses opset ", *version, ", but the newest that Ferrite knows is ",
                       NewestOpset());
  }
  return static_cast<int>(*version);
}

StatusOr<Callee> Catalogue::Find(const onnx::NodeProto& node,
                                 const onnx::FunctionProto* function) const {
  const std::string domain = CanonicalDomain(node.domain());
  Callee callee = {domain.empty() ? node.op_type() : absl::StrCat(domain, ".", node.op_type())};
  FERRITE_ASSIGN(callee.opset, Opset(domain, function));
  if (custom_operators_.contains(callee.op)) {
    callee.supported = callee.is_custom = true;
    return callee;
  }
  const std::optional<Signature> signature = Signature::Find(domain, node.op_type(), callee.opset);
  const bool is_defined = signature && IsDefined(callee.op);
  const auto local = functions_.find(std::tuple(domain, node.op_type(), node.overload()));
  if (local != functions_.end() && !(is_defined && signature->version() <= callee.opset)) {
    callee.body = local->second;
  } else if (signature) {
    callee.signature = signature;
    if (!is_defined) callee.body = signature->body();
  }
  callee.supported = is_defined || callee.body != nullptr;
  return callee;
}

Status Catalogue::CheckModel() const {
  Tally tally;
  FERRITE_TRY(Survey(*this).Visit(model_.graph().node(), nullptr, 0, tally));
  if (tally.unsupported.empty()) return OkStatus();
  return Unsupported(
      tally.unsupported.size() == 1 ? "unsupported operator " : "unsupported operators ",
      absl::StrJoin(tally.unsupported, ", "));
}

Status CheckNesting(int depth) {
  if (depth <= kMaxNesting) return OkStatus();
  return Exhausted("subgraphs and functions nest deeper than the limit of ", kMaxNesting);
}

Status CheckNodeCount(int64_t count) {
  if (count <= kMaxNodes) return OkStatus();
  return Exhausted("with its functions inlined, the model passes the limit of ", kMaxNodes,
                   " nodes");
}

}  // namespace ferrite::importer
