#include "apps/onnx-run/results/page.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "apps/onnx-run/files.h"
#include "apps/onnx-run/formats/json.h"
#include "nlohmann/json.hpp"

namespace onnx_run {
namespace {

using Document = nlohmann::ordered_json;

constexpr char kPageHead[] = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 14px/1.45 system-ui, sans-serif; color: #1d2330; background: #fff;
  max-width: 1100px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em; overflow-wrap: anywhere } h2 { font-size: 1.15em; margin: 1.8em 0 .4em }
p { color: #555e70; margin: .3em 0 .6em }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: 3px 10px 3px 0; border-bottom: 1px solid #e3e6ec }
td { overflow-wrap: break-word; max-width: 30em } th { position: sticky; top: 0; background: #fff }
.pane { max-height: 32em; overflow: auto; border: 1px solid #e3e6ec; padding: 0 .6em }
.tag { color: #1d2330; padding: 1px 8px; border-radius: 9px; white-space: nowrap }
svg { display: block; margin: auto } svg text { font-size: 11px; text-anchor: middle }
svg path { fill: none; stroke: #8a93a5 } .bars { width: 100%; height: 9em; background: #f6f7f9 }
</style>
)";

// Light enough for dark text, and apart for those who confuse red and green.
constexpr const char* kProviderColours[] = {"#8ec5f0", "#f5b971", "#8fd6b4", "#dcaad6", "#eee27c"};

constexpr int kBoxWidth = 168;
constexpr int kBoxHeight = 34;
constexpr int kColumnWidth = 184;
constexpr int kRowHeight = 54;
constexpr int kBow = 70;  // How far an edge that skips rows swings out.
constexpr size_t kLabelBytes = 26;

std::string Escaped(std::string_view text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string TextAt(const Document& object, const char* key) {
  return Escaped(object[key].get<std::string>());
}

// The end of a name says most. It is cut between characters.
std::string LabelAt(const Document& object, const char* key) {
  const std::string text = object[key];
  if (text.size() <= kLabelBytes) return Escaped(text);
  size_t start = text.size() - kLabelBytes + 1;
  while (start < text.size() && (text[start] & 0xC0) == 0x80) ++start;
  return "&hellip;" + Escaped(text.substr(start));
}

std::string ByteText(double bytes) {
  return bytes < (1 << 20) ? absl::StrFormat("%.1f KB", bytes / 1024)
                           : absl::StrFormat("%.2f MB", bytes / (1 << 20));
}

std::string TimeText(double milliseconds) { return absl::StrFormat("%.3f ms", milliseconds); }

// The milliseconds of each of `steps`. The profile may go on with steps that a run compiled.
StatusOr<std::vector<double>> ReadTimes(const std::string& path, const Document& steps) {
  LET(text, ReadFile(path));
  // This bounds the nesting, over which copying a document recurses.
  RETURN_IF_FAILED(Within(path, CheckJson(text)));
  std::vector<double> times;
  try {
    const Document profile = Document::parse(text).at("steps");
    for (size_t k = 0; k < steps.size(); ++k) {
      if (k >= profile.size() || profile.at(k).at("name") != steps[k]["name"] ||
          profile.at(k).at("provider") != steps[k]["provider"]) {
        return Failure(path, " differs from the model at step ", k,
                       "; profile it with the same providers, options and shapes");
      }
      times.push_back(profile.at(k).at("ms"));
    }
  } catch (const Document::exception&) {
    return Failure(path, " is not a file from 'bench --profile'");
  }
  return times;
}

class Page {
 public:
  explicit Page(const Document& report) : report_(report), steps_(report["steps"]) {
    for (const Document& node : report["nodes"]) ColourOf(node);
  }

  std::string Write(const std::string& title, const std::optional<std::vector<double>>& times) {
    Add(kPageHead, "<title>", Escaped(title), "</title><h1>", Escaped(title), "</h1><p>");
    for (const std::string& provider : std::vector(providers_))
      Add(Tag({{"provider", provider}}), " ");
    Add(report_["nodes"].size(), " nodes in ", steps_.size(), " steps, with ",
        ByteText(report_["memory"]["weight_bytes"]), " of weights</p>");
    AddPorts();
    AddGraph();
    std::vector<double> live;
    for (const Document& step : steps_) live.push_back(step["live_bytes"]);
    Add("<h2>Memory</h2><p>The live tensors of each step, without the inputs and outputs of its "
        "partition, "
        "in an arena of ",
        ByteText(report_["memory"]["arena_bytes"]), ". ");
    AddBars(live, ByteText);
    if (times) {
      double total = 0;
      for (const double time : *times) total += time;
      Add("<h2>Time</h2><p>The steps take ", TimeText(total), " together. ");
      AddBars(*times, TimeText);
    }
    AddSteps(times);
    AddPlacements();
    return std::move(html_) + "</html>\n";
  }

 private:
  template <typename... Parts>
  void Add(const Parts&... parts) {
    absl::StrAppend(&html_, parts...);
  }

  const char* ColourOf(const Document& item) {
    const std::string provider = item["provider"];
    const size_t number = std::ranges::find(providers_, provider) - providers_.begin();
    if (number == providers_.size()) providers_.push_back(provider);
    return kProviderColours[number % std::size(kProviderColours)];
  }

  std::string Tag(const Document& item) {
    return absl::StrCat("<span class=tag style='background:", ColourOf(item), "'>",
                        TextAt(item, "provider"), "</span>");
  }

  void AddPorts() {
    Add("<h2>Inputs and outputs</h2><div class=pane><table>");
    for (const auto& [key, role] : {std::pair("inputs", "input"), {"outputs", "output"}}) {
      for (const Document& port : report_[key]) {
        Add("<tr><td>", role, "<td>", TextAt(port, "name"), "<td>", TextAt(port, "type"));
      }
    }
    Add("</table></div>");
  }

  // Each node stands just above its first reader, or below all that it reads if it has none.
  std::vector<int> Rows() const {
    const Document& nodes = report_["nodes"];
    std::vector<int> rows(nodes.size());
    for (size_t n = 0; n < nodes.size(); ++n) {
      for (const size_t read : nodes[n]["reads"]) rows[n] = std::max(rows[n], rows[read] + 1);
    }
    std::vector<std::optional<int>> first_reader(nodes.size());
    for (size_t n = nodes.size(); n-- > 0;) {
      if (first_reader[n]) rows[n] = *first_reader[n] - 1;
      for (const size_t read : nodes[n]["reads"]) {
        first_reader[read] = std::min(first_reader[read].value_or(rows[n]), rows[n]);
      }
    }
    return rows;
  }

  void AddGraph() {
    const Document& nodes = report_["nodes"];
    const std::vector<int> rows = Rows();
    std::vector<int> row_sizes(1);
    std::vector<int> lefts;
    for (const int row : rows) {
      row_sizes.resize(std::max<size_t>(row_sizes.size(), row + 1));
      lefts.push_back(kBow + row_sizes[row]++ * kColumnWidth);
    }
    const auto top = [&](size_t n) { return 10 + rows[n] * kRowHeight; };
    Add("<h2>Graph</h2><p>After optimisation. Point at a node for the reason of its placement.</p>",
        "<div class=pane><svg role=img aria-label=graph width=",
        kBow + *std::ranges::max_element(row_sizes) * kColumnWidth,
        " height=", row_sizes.size() * kRowHeight, ">");
    for (size_t n = 0; n < nodes.size(); ++n) {
      for (const size_t read : nodes[n]["reads"]) {
        const bool skips = rows[n] > rows[read] + 1;
        const int inset = skips ? 0 : kBoxWidth / 2;
        const int x1 = lefts[read] + inset, y1 = top(read) + (skips ? kBoxHeight / 2 : kBoxHeight);
        const int x2 = lefts[n] + inset, y2 = top(n) + (skips ? kBoxHeight / 2 : 0);
        const int out = skips ? std::min(kBow, 10 * (rows[n] - rows[read])) : 0;
        Add(absl::StrFormat("<path d='M%d %dC%d %d %d %d %d %d'/>", x1, y1, x1 - out, y1 + 10,
                            x2 - out, y2 - 10, x2, y2));
      }
    }
    for (size_t n = 0; n < nodes.size(); ++n) {
      const Document& node = nodes[n];
      Add(absl::StrFormat(
          "<g transform='translate(%d %d)'><title>%s\n%s: %s</title>"
          "<rect width='%d' height='%d' rx='5' fill='%s'/><text x='%d' y='14' font-weight='600'>%s"
          "</text><text x='%d' y='28'>%s</text></g>\n",
          lefts[n], top(n), TextAt(node, "name"), TextAt(node, "provider"), TextAt(node, "reason"),
          kBoxWidth, kBoxHeight, ColourOf(node), kBoxWidth / 2, LabelAt(node, "op"), kBoxWidth / 2,
          LabelAt(node, "name")));
    }
    Add("</svg></div>");
  }

  // Ends the paragraph, and draws a bar for each step.
  void AddBars(const std::vector<double>& values, std::string (*text)(double)) {
    const double most = values.empty() ? 0 : *std::ranges::max_element(values);
    Add("The tallest bar is ", text(most), ".</p><svg class=bars role=img aria-label=chart ",
        "preserveAspectRatio=none viewBox='0 0 ", std::max<size_t>(values.size(), 20), " 100'>");
    for (size_t k = 0; k < values.size() && most > 0; ++k) {
      const double height = 100 * values[k] / most;
      Add(
          absl::StrFormat("<rect x='%d' y='%.2f' width='0.9' height='%.2f' fill='%s'><title>#%d "
                          "%s: %s</title></rect>\n",
                          k, 100 - height, height, ColourOf(steps_[k]), k,
                          TextAt(steps_[k], "name"), text(values[k])));
    }
    Add("</svg>");
  }

  void AddSteps(const std::optional<std::vector<double>>& times) {
    Add("<h2>Steps</h2><div class=pane><table><tr><th>#<th>Provider<th>Operators<th>Result<th>Live",
        times ? "<th>Time" : "");
    for (size_t k = 0; k < steps_.size(); ++k) {
      Add("\n<tr><td>", k, "<td>", Tag(steps_[k]), "<td>", TextAt(steps_[k], "name"), "<td>",
          TextAt(steps_[k], "output"), "<td>", ByteText(steps_[k]["live_bytes"]));
      if (times) Add("<td>", TimeText((*times)[k]));
    }
    Add("</table></div>");
  }

  void AddPlacements() {
    Add("<h2>Placements</h2><div class=pane><table><tr><th>Node<th>Operator<th>Provider<th>Reason");
    for (const Document& node : report_["nodes"]) {
      Add("\n<tr><td>", TextAt(node, "name"), "<td>", TextAt(node, "op"), "<td>", Tag(node), "<td>",
          TextAt(node, "reason"));
    }
    for (const Document& name : report_["deferred_nodes"]) {
      Add("\n<tr><td>", Escaped(name.get<std::string>()),
          "<td><td><td>placed once the values that it depends on are known");
    }
    Add("</table></div>");
  }

  const Document& report_;
  const Document& steps_;
  std::vector<std::string> providers_;
  std::string html_;
};

}  // namespace

StatusOr<std::string> ReportPage(const std::string& title, const std::string& report_json,
                                 const std::string& profile_path) {
  const Document report = Document::parse(report_json);
  if (profile_path.empty()) return Page(report).Write(title, std::nullopt);
  LET(times, ReadTimes(profile_path, report["steps"]));
  return Page(report).Write(title, times);
}

}  // namespace onnx_run
