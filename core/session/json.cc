#include "core/session/json.h"

#include <map>

#include "nlohmann/json.hpp"

namespace ferrite {
namespace {

using Json = nlohmann::ordered_json;

// Names in a model need not be valid UTF-8.
std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <typename Range, typename Convert>
Json List(const Range& items, const Convert& convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

Json DimToJson(const DeclaredDim& dim) {
  if (dim.size >= 0) return dim.size;
  return dim.name.empty() ? Json() : Json(dim.name);
}

Json PortToJson(const Port& port) {
  constexpr const char* kKinds[] = {"", "tensor", "sequence", "map", "optional"};
  return {{"name", port.name},
          {"kind", kKinds[static_cast<size_t>(port.kind)]},
          {"type", Describe(port)},
          {"dtype", port.kind == ValueKind::kTensor ? Json(Name(port.dtype)) : Json()},
          {"shape", port.shape ? List(*port.shape, DimToJson) : Json()}};
}

Json MetadataToJson(const Model& model) {
  const ModelInfo& info = model.info;
  std::map<std::string, std::string> all = {
      {"producer_name", info.producer_name},
      {"producer_version", info.producer_version},
      {"description", info.description},
      {"version", info.version != 0 ? absl::StrCat(info.version) : ""}};
  std::erase_if(all, [](const auto& entry) { return entry.second.empty(); });
  all.insert(model.metadata.begin(), model.metadata.end());
  return all;
}

Json PlacementToJson(const exec::Report::Placement& placement) {
  return {{"name", placement.node},
          {"op", placement.op},
          {"provider", placement.provider},
          {"reason", placement.reason},
          {"reads", placement.reads}};
}

Json StepToJson(const exec::Report::Step& step) {
  return {{"name", step.name},     {"kind", step.kind},   {"provider", step.provider},
          {"output", step.output}, {"nodes", step.nodes}, {"live_bytes", step.live_bytes}};
}

Json DeviceToJson(const ferrite_device_info& device) {
  const char* kind = device.kind == FERRITE_DEVICE_CPU   ? "cpu"
                     : device.kind == FERRITE_DEVICE_GPU ? "gpu"
                                                         : "software";
  return {{"name", std::string(device.name)},
          {"kind", kind},
          {"fingerprint", std::string(device.fingerprint)}};
}

Json ProviderToJson(const ProviderListing& provider) {
  const bool works = provider.devices.ok();
  return {{"name", provider.name},
          {"path", provider.path},
          {"devices", works ? List(*provider.devices, DeviceToJson) : Json::array()},
          {"error", works ? Json() : Json(provider.devices.status().message())}};
}

}  // namespace

std::string ReportToJson(const Session& session, const exec::Report& report) {
  std::map<std::string, int> operators;
  for (const exec::Report::Placement& placement : report.placements) ++operators[placement.op];
  size_t live_bytes = 0;
  for (const exec::Report::Step& step : report.steps)
    live_bytes = std::max(live_bytes, step.live_bytes);
  return Dump({
      {"metadata", MetadataToJson(session.model())},
      {"inputs", List(session.inputs().all(), PortToJson)},
      {"outputs", List(session.outputs().all(), PortToJson)},
      {"operators", operators},
      {"memory",
       {{"weight_bytes", report.weight_bytes},
        {"arena_bytes", report.arena_bytes},
        {"live_bytes", live_bytes}}},
      {"nodes", List(report.placements, PlacementToJson)},
      {"steps", List(report.steps, StepToJson)},
      {"deferred_nodes", report.deferred_nodes},
  });
}

std::string ProvidersToJson(std::span<const ProviderListing> providers) {
  return Dump({{"providers", List(providers, ProviderToJson)}});
}

}  // namespace ferrite
