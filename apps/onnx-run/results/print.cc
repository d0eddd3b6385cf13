#include <algorithm>
#include <cstdio>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "apps/onnx-run/messages.h"
#include "apps/onnx-run/results/results.h"
#include "nlohmann/json.hpp"

namespace onnx_run {
namespace {

using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

constexpr size_t kCostliestShown = 10;

// Names in a model, and paths, need not be valid UTF-8.
std::string Dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

void PrintJson(const Json& json) { absl::PrintF("%s", Dump(json)); }

template <typename... Arguments>
void Show(const absl::FormatSpec<Arguments...>& format, const Arguments&... arguments) {
  absl::PrintF("%s", WithoutControls(absl::StrFormat(format, arguments...)));
}

// Prints nothing when there are no rows.
void PrintTable(std::string_view title, const std::vector<Row>& rows) {
  if (rows.empty()) return;
  std::vector<int> widths(rows.front().size() - 1);
  for (const Row& row : rows) {
    for (size_t k = 0; k < widths.size(); ++k) {
      widths[k] = std::max(widths[k], static_cast<int>(row[k].size()));
    }
  }
  Show("%s\n", title);
  for (const Row& row : rows) {
    for (size_t k = 0; k < widths.size(); ++k) Show("  %-*s", widths[k], row[k]);
    Show("  %s\n", row.back());
  }
}

std::vector<Row> Columns(const Json& objects, const std::vector<const char*>& keys) {
  std::vector<Row> rows;
  for (const Json& object : objects) {
    Row& row = rows.emplace_back();
    for (const char* key : keys) row.push_back(object.at(key).get<std::string>());
  }
  return rows;
}

std::vector<Row> KeysAndValues(const Json& object) {
  std::vector<Row> rows;
  for (const auto& [key, value] : object.items()) {
    rows.push_back({key, value.is_string() ? value.get<std::string>() : value.dump()});
  }
  return rows;
}

std::string Megabytes(const Json& bytes) {
  return absl::StrFormat("%.2f MB", bytes.get<double>() / (1 << 20));
}

Json TextOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json ToJson(const Ranking& ranking) {
  Json rows;
  for (const std::vector<RankedClass>& best : ranking) {
    Json& row = rows.emplace_back();
    for (const auto& [index, score, label] : best) {
      row.push_back({{"index", index}, {"score", score}, {"label", TextOrNull(label)}});
    }
  }
  return rows;
}

Json ToJson(const Divergence& divergence) {
  return {{"value", divergence.value},
          {"node", divergence.node},
          {"op", divergence.op},
          {"difference", divergence.difference}};
}

void Print(const Ranking& ranking) {
  for (size_t row = 0; row < ranking.size(); ++row) {
    if (ranking.size() > 1) Show("  row %d\n", row);
    for (const auto& [index, score, label] : ranking[row]) {
      Show("  %10.4f  %5d%s%s\n", score, index, label.empty() ? "" : "  ", label);
    }
  }
}

Json ToJson(const OutputSummary& output) {
  const auto& range = output.range;
  return {{"name", output.name},
          {"type", output.type},
          {"dtype", output.dtype != 0 ? Json(ferrite_dtype_name(output.dtype)) : Json()},
          {"shape", output.dtype != 0 ? Json(output.shape) : Json()},
          {"min", range ? Json(range->min) : Json()},
          {"max", range ? Json(range->max) : Json()},
          {"mean", range ? Json(range->mean) : Json()},
          {"nan_count", output.nan_count},
          {"top", ToJson(output.top)},
          {"file", output.files.empty() ? Json() : Json(output.files[0])},
          {"files", output.files}};
}

void Print(const OutputSummary& output, const std::string& indent = "") {
  Show("%s%s: %s", indent, output.name, output.type);
  if (const auto& range = output.range) {
    Show("  min %g  max %g  mean %g", range->min, range->max, range->mean);
  }
  if (output.nan_count != 0) Show("  NaN %d", output.nan_count);
  Show("\n");
  if (!output.top.empty()) {
    Print(output.top);
  } else if (output.dtype != 0) {
    Show("%s  [%s%s]\n", indent, absl::StrJoin(output.first, ", "),
         output.first.size() < output.element_count ? ", ..." : "");
  } else {
    for (const OutputSummary& part : output.parts) Print(part, indent + "  ");
    if (output.parts.size() < output.element_count) Show("%s  ...\n", indent);
  }
  if (!output.files.empty()) Show("  written to %s\n", Shortened(output.files));
}

struct Cost {
  std::string name;
  double milliseconds = 0;
  size_t number = 0;  // A step's index, or how many steps a total has.
};

std::vector<Cost> CostliestFirst(std::vector<Cost> costs) {
  std::ranges::stable_sort(costs, std::greater(), &Cost::milliseconds);
  return costs;
}

std::vector<Cost> TotalsByName(const std::vector<StepTime>& profile) {
  std::map<std::string, size_t> positions;
  std::vector<Cost> totals;
  for (const StepTime& step : profile) {
    const auto [position, is_new] = positions.emplace(step.name, totals.size());
    if (is_new) totals.push_back({step.name});
    totals[position->second].milliseconds += step.milliseconds;
    ++totals[position->second].number;
  }
  return CostliestFirst(std::move(totals));
}

void PrintProfile(const std::vector<StepTime>& profile) {
  std::vector<Cost> steps;
  double total = 0;
  for (const StepTime& step : profile) {
    steps.push_back(
        {absl::StrCat(step.name, " on ", step.provider), step.milliseconds, steps.size()});
    total += step.milliseconds;
  }
  const auto rows = [total](const std::vector<Cost>& costs, std::string_view mark) {
    std::vector<Row> table;
    for (const Cost& cost : std::span(costs).first(std::min(costs.size(), kCostliestShown))) {
      const double share = total > 0 ? 100 * cost.milliseconds / total : 0;
      table.push_back({absl::StrFormat("%9.3f ms %5.1f%%", cost.milliseconds, share),
                       absl::StrCat(mark, cost.number), cost.name});
    }
    return table;
  };
  Show("\n%d steps took %.3f ms\n", profile.size(), total);
  PrintTable("Costliest steps", rows(CostliestFirst(steps), "#"));
  PrintTable("Costliest totals by name", rows(TotalsByName(profile), "x"));
}

// Each provider has a track of its own. Times are in microseconds.
Json TraceEvents(const std::vector<StepTime>& profile) {
  Json events = Json::array();
  std::map<std::string, size_t> tracks;
  double start = 0;
  for (size_t k = 0; k < profile.size(); ++k) {
    const auto& [name, provider, milliseconds] = profile[k];
    const auto [track, is_new] = tracks.emplace(provider, tracks.size() + 1);
    if (is_new) {
      events.push_back({{"name", "thread_name"},
                        {"ph", "M"},
                        {"pid", 1},
                        {"tid", track->second},
                        {"args", {{"name", provider}}}});
    }
    events.push_back({{"name", name},
                      {"cat", provider},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", track->second},
                      {"ts", start},
                      {"dur", 1000 * milliseconds},
                      {"args", {{"step", k}}}});
    start += 1000 * milliseconds;
  }
  return events;
}

}  // namespace

void PrintRun(const RunResult& result, bool json) {
  if (!json) {
    for (const OutputSummary& output : result.outputs) Print(output);
    return;
  }
  Json outputs = Json::array();
  for (const OutputSummary& output : result.outputs) outputs.push_back(ToJson(output));
  PrintJson({{"generated_inputs", result.generated_inputs}, {"outputs", outputs}});
}

void PrintBench(const BenchResult& result, bool json) {
  if (json) {
    PrintJson({{"load_ms", result.load_ms},
               {"first_run_ms", result.first_run_ms},
               {"median_ms", result.median_ms},
               {"p90_ms", result.p90_ms},
               {"min_ms", result.min_ms},
               {"runs", result.runs},
               {"peak_rss_mb", result.peak_rss_mb},
               {"compile_count", result.compile_count},
               {"compile_count_after_first_run", result.compile_count_after_first_run},
               {"generated_inputs", result.generated_inputs}});
    return;
  }
  Show("load         %10.3f ms\n", result.load_ms);
  Show("first run    %10.3f ms\n", result.first_run_ms);
  Show("median       %10.3f ms over %d runs\n", result.median_ms, result.runs);
  Show("p90          %10.3f ms\n", result.p90_ms);
  Show("fastest      %10.3f ms\n", result.min_ms);
  Show("peak memory  %10.1f MB\n", result.peak_rss_mb);
  Show("compilations %10d, of which %d after the first run\n", result.compile_count,
       result.compile_count_after_first_run);
  if (!result.profile.empty()) PrintProfile(result.profile);
}

void PrintComparison(const Comparison& result, bool json) {
  if (json) {
    Json outputs = Json::array();
    for (const Divergence& output : result.outputs) outputs.push_back(ToJson(output));
    return PrintJson({{"providers", Json::array({result.first, result.second})},
                      {"agree", result.agrees()},
                      {"values", result.value_count},
                      {"differing_outputs", outputs},
                      {"first_divergence", result.node ? ToJson(*result.node) : Json()},
                      {"needs_fusion", result.needs_fusion},
                      {"generated_inputs", result.generated_inputs}});
  }
  if (result.agrees()) {
    Show("%s and %s agree on all %d values\n", result.first, result.second, result.value_count);
    return;
  }
  Show("%s differs from %s, whose values are the expected ones\n", result.first, result.second);
  for (const Divergence& output : result.outputs) {
    Show("output '%s': %s\n", output.value, output.difference);
  }
  if (result.outputs.empty()) Show("the model's outputs agree\n");
  if (!result.node) return;
  const auto& [value, node, op, difference] = *result.node;
  const std::string name = node.empty() ? absl::StrCat("an unnamed ", op, " node")
                                        : absl::StrCat("'", node, "' (", op, ")");
  if (result.needs_fusion) {
    Show("no node diverges when every value is kept, which undoes fusion\n");
    Show("the outputs go wrong when %s, which makes '%s', is fused with what follows\n", name,
         value);
  } else if (op.empty()) {
    Show("first value that diverges: '%s'\n  %s\n", value, difference);
  } else {
    Show("first node that diverges: %s\n  value '%s': %s\n", name, value, difference);
  }
}

void PrintPlan(const std::string& path, uintmax_t bytes, bool json) {
  if (json) return PrintJson({{"file", path}, {"bytes", bytes}});
  Show("wrote %s, %s\n", path, Megabytes(bytes));
}

void PrintReport(const std::string& report_json, bool json) {
  const Json report = Json::parse(report_json);
  if (json) return PrintJson(report);
  PrintTable("Metadata", KeysAndValues(report["metadata"]));
  PrintTable("Inputs", Columns(report["inputs"], {"name", "type"}));
  PrintTable("Outputs", Columns(report["outputs"], {"name", "type"}));
  PrintTable("Operators", KeysAndValues(report["operators"]));
  PrintTable("Memory", {Row{"weights", Megabytes(report["memory"]["weight_bytes"])},
                        Row{"arena", Megabytes(report["memory"]["arena_bytes"])}});
  PrintTable("Nodes", Columns(report["nodes"], {"name", "op", "provider", "reason"}));
  std::vector<Row> steps = Columns(report["steps"], {"provider", "kind", "output", "name"});
  for (size_t k = 0; k < steps.size(); ++k) steps[k].insert(steps[k].begin(), absl::StrCat("#", k));
  PrintTable("Steps", steps);
  std::vector<Row> deferred;
  for (const Json& node : report["deferred_nodes"]) deferred.push_back({node.get<std::string>()});
  PrintTable("Compiled when the values that they depend on are known", deferred);
}

void PrintProviders(const std::string& providers_json, bool json) {
  const Json listing = Json::parse(providers_json);
  if (json) return PrintJson(listing);
  for (const Json& provider : listing["providers"]) {
    Show("%s  %s\n", provider["name"].get<std::string>(), provider["path"].get<std::string>());
    if (provider["error"].is_string()) {
      Show("  unavailable: %s\n", provider["error"].get<std::string>());
    }
    int index = 0;
    for (const Row& device : Columns(provider["devices"], {"name", "kind"})) {
      Show("  %d: %s (%s)\n", index++, device[0], device[1]);
    }
  }
}

void PrintCase(const CaseResult& result, bool json) {
  const std::string line = result.status.ok()
                               ? absl::StrCat("ok   ", result.name)
                               : absl::StrCat("FAIL ", result.name, ": ", result.status.message());
  if (!json) {
    Show("%s\n", line);
    std::fflush(stdout);
  } else if (!result.status.ok()) {
    Say(line);
  }
}

void PrintTestTotals(const std::vector<CaseResult>& cases, bool json) {
  Json list = Json::array();
  size_t passed = 0;
  for (const auto& [name, status] : cases) {
    passed += status.ok();
    list.push_back({{"name", name},
                    {"passed", status.ok()},
                    {"error", status.ok() ? Json() : Json(status.message())}});
  }
  const size_t failed = cases.size() - passed;
  if (json) return PrintJson({{"cases", list}, {"passed", passed}, {"failed", failed}});
  Show("%d passed, %d failed\n", passed, failed);
}

std::vector<std::string> ProviderNames(const std::string& providers_json) {
  std::vector<std::string> names;
  for (const Row& row : Columns(Json::parse(providers_json)["providers"], {"name"}))
    names.push_back(row[0]);
  return names;
}

std::string ProfileToJson(const std::vector<StepTime>& profile) {
  Json steps = Json::array();
  for (const StepTime& step : profile) {
    steps.push_back({{"name", step.name}, {"provider", step.provider}, {"ms", step.milliseconds}});
  }
  Json totals = Json::array();
  for (const Cost& total : TotalsByName(profile)) {
    totals.push_back({{"name", total.name}, {"count", total.number}, {"ms", total.milliseconds}});
  }
  return Dump({{"steps", steps}, {"totals", totals}, {"traceEvents", TraceEvents(profile)}});
}

}  // namespace onnx_run
