#include "core/session/json.h"

#include <concepts>
#include <functional>
#include <map>

#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"

namespace ferrite {
namespace {

// A finished piece of text. The library's own arrays and objects allocate as they are destroyed,
// and so would end the process when memory has run out.
class Json {
 public:
  Json() = default;
  Json(std::integral auto number) : text_(absl::StrCat(number)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  Json(const std::string& text) : Json(std::string_view(text)) {}
  // Names in a model need not be valid UTF-8.
  Json(std::string_view text)
      : text_(nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)) {
  }

  template <typename Range, typename Convert>
  friend Json List(const Range& items, const Convert& convert);
  template <typename Members>
  friend Json Object(const Members& members);

  const std::string& text() const { return text_; }

 private:
  std::string text_ = "null";
};

template <typename Range, typename Convert>
Json List(const Range& items, const Convert& convert) {
  const auto append = [&](std::string* out, const auto& item) {
    *out += Json(convert(item)).text_;
  };
  Json list;
  list.text_ = absl::StrCat("[", absl::StrJoin(items, ",", append), "]");
  return list;
}

template <typename Members>
Json Object(const Members& members) {
  const auto append = [](std::string* out, const auto& member) {
    absl::StrAppend(out, Json(member.first).text_, ":", Json(member.second).text_);
  };
  Json object;
  object.text_ = absl::StrCat("{", absl::StrJoin(members, ",", append), "}");
  return object;
}

Json Fields(std::initializer_list<std::pair<const char*, Json>> members) { return Object(members); }

Json DimToJson(const DeclaredDim& dim) {
  if (dim.size >= 0) return dim.size;
  return dim.name.empty() ? Json() : Json(dim.name);
}

Json PortToJson(const Port& port) {
  constexpr const char* kKinds[] = {"", "tensor", "sequence", "map", "optional"};
  return Fields({{"name", port.name},
                 {"kind", kKinds[static_cast<size_t>(port.kind)]},
                 {"type", Describe(port)},
                 {"dtype", port.kind == ValueKind::kTensor ? Json(Name(port.dtype)) : Json()},
                 {"shape", port.shape ? List(*port.shape, DimToJson) : Json()}});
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
  return Object(all);
}

Json PlacementToJson(const exec::Report::Placement& placement) {
  return Fields({{"name", placement.node},
                 {"op", placement.op},
                 {"provider", placement.provider},
                 {"reason", placement.reason},
                 {"reads", List(placement.reads, std::identity())}});
}

Json StepToJson(const exec::Report::Step& step) {
  return Fields({{"name", step.name},
                 {"kind", step.kind},
                 {"provider", step.provider},
                 {"output", step.output},
                 {"nodes", List(step.nodes, std::identity())},
                 {"live_bytes", step.live_bytes}});
}

Json DeviceToJson(const ferrite_device_info& device) {
  const char* kind = device.kind == FERRITE_DEVICE_CPU   ? "cpu"
                     : device.kind == FERRITE_DEVICE_GPU ? "gpu"
                                                         : "software";
  return Fields({{"name", std::string(device.name)},
                 {"kind", kind},
                 {"fingerprint", std::string(device.fingerprint)}});
}

Json ProviderToJson(const ProviderListing& provider) {
  const bool works = provider.devices.ok();
  return Fields({{"name", provider.name},
                 {"path", provider.path},
                 {"devices", List(provider.devices.value_or(std::vector<ferrite_device_info>()),
                                  DeviceToJson)},
                 {"error", works ? Json() : Json(provider.devices.status().message())}});
}

}  // namespace

std::string ReportToJson(const Session& session, const exec::Report& report) {
  std::map<std::string, int> operators;
  for (const exec::Report::Placement& placement : report.placements) ++operators[placement.op];
  size_t live_bytes = 0;
  for (const exec::Report::Step& step : report.steps)
    live_bytes = std::max(live_bytes, step.live_bytes);
  return Fields({
                    {"metadata", MetadataToJson(session.model())},
                    {"inputs", List(session.inputs().all(), PortToJson)},
                    {"outputs", List(session.outputs().all(), PortToJson)},
                    {"operators", Object(operators)},
                    {"memory", Fields({{"weight_bytes", report.weight_bytes},
                                       {"arena_bytes", report.arena_bytes},
                                       {"live_bytes", live_bytes}})},
                    {"nodes", List(report.placements, PlacementToJson)},
                    {"steps", List(report.steps, StepToJson)},
                    {"deferred_nodes", List(report.deferred_nodes, std::identity())},
                })
      .text();
}

std::string ProvidersToJson(std::span<const ProviderListing> providers) {
  return Fields({{"providers", List(providers, ProviderToJson)}}).text();
}

}  // namespace ferrite
