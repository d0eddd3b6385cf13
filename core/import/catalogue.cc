#include "core/import/catalogue.h"

#include <algorithm>
#include <climits>

#include "core/import/upgrade.h"
#include "core/ops/host_operators.h"
#include "core/ops/registry.h"

namespace ferrite::importer {
namespace {

// A newer opset may give an old operator another meaning.
Status CheckKnown(const std::string& domain, int64_t opset) {
  if (opset <= NewestOpset(domain)) return OkStatus();
  return Unsupported("the model uses opset ", opset, domain.empty() ? "" : " of ", domain,
                     ", but the newest that Ferrite knows is ", NewestOpset(domain));
}

bool IsDefined(std::string_view op) {
  return op == "Constant" || ops::IsHostOperator(op) ||
         ops::FindOperator(NewestName(op)) != nullptr;
}

}  // namespace

Catalogue::Catalogue(const onnx::ModelProto& model, std::set<std::string> custom_operators)
    : model_(model), custom_operators_(std::move(custom_operators)) {
  for (const onnx::FunctionProto& function : model.functions()) {
    functions_[{CanonicalDomain(function.domain()), function.name(), function.overload()}] =
        &function;
  }
}

std::optional<int64_t> Catalogue::ImportedVersion(const Imports& imports,
                                                  const std::string& domain) const {
  const auto [entry, is_new] = versions_.try_emplace(&imports);
  HashMap<std::string, int64_t>& versions = entry->second;
  if (is_new) {
    for (const onnx::OperatorSetIdProto& each : imports) {
      versions.try_emplace(CanonicalDomain(each.domain()), each.version());
    }
  }
  const auto found = versions.find(domain);
  return found != versions.end() ? std::optional(found->second) : std::nullopt;
}

StatusOr<int> Catalogue::Opset(const std::string& domain,
                               const onnx::FunctionProto* function) const {
  std::optional<int64_t> version;
  if (function != nullptr) version = ImportedVersion(function->opset_import(), domain);
  if (!version) version = ImportedVersion(model_.opset_import(), domain);
  if (!domain.empty())
    return static_cast<int>(std::clamp<int64_t>(version.value_or(1), 0, INT_MAX));

  // The first two versions of the format had no opset imports.
  if (!version && model_.ir_version() < 3) return 1;
  if (version.value_or(0) < 1) {
    return Invalid("the model does not say which opset it uses, so the file may be truncated");
  }
  FERRITE_TRY(CheckKnown(domain, *version));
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
    FERRITE_TRY(CheckKnown(domain, callee.opset));
    callee.signature = signature;
    if (!is_defined) callee.body = signature->body();
  }
  callee.supported = is_defined || callee.body != nullptr;
  return callee;
}

}  // namespace ferrite::importer
