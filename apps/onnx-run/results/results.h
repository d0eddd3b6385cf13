#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "apps/onnx-run/library.h"
#include "apps/onnx-run/results/ranking.h"

// What the commands find out, and how it is printed.
namespace onnx_run {

struct OutputSummary {
  struct Range {
    double min;
    double max;
    double mean;
  };

  std::string name;
  std::string type;
  int32_t dtype = 0;  // 0 unless it is a tensor.
  Shape shape;
  size_t element_count = 0;
  size_t nan_count = 0;
  std::optional<Range> range;        // Of the elements that are not NaN, if there are any.
  std::vector<std::string> first;    // The first few elements.
  std::vector<OutputSummary> parts;  // The first few of a container.
  Ranking top;
  std::vector<std::string> files;  // Those that it was written to.
};

struct RunResult {
  std::vector<std::string> generated_inputs;
  std::vector<OutputSummary> outputs;
};

struct BenchResult {
  std::vector<std::string> generated_inputs;
  double load_ms = 0;
  double first_run_ms = 0;
  double median_ms = 0;
  double p90_ms = 0;
  double min_ms = 0;
  size_t runs = 0;
  double peak_rss_mb = 0;
  uint64_t compile_count = 0;
  uint64_t compile_count_after_first_run = 0;  // The part of `compile_count` that came later.
  std::vector<StepTime> profile;               // Medians, in the order that the steps ran.
};

struct Divergence {
  std::string value;
  std::string node;
  std::string op;
  std::string difference;
};

struct Comparison {
  std::string first;  // The providers.
  std::string second;
  std::vector<std::string> generated_inputs;
  size_t value_count = 0;
  std::vector<Divergence> outputs;  // Those of the model that differ when it runs as usual.
  std::optional<Divergence> node;
  // Whether `node` is right by itself, and the outputs go wrong once its value is not kept.
  bool needs_fusion = false;

  bool agrees() const { return outputs.empty() && !node; }
};

struct CaseResult {
  std::string name;
  Status status;
};

// Each writes to standard output, as JSON when `json` is set.
void PrintRun(const RunResult& result, bool json);
void PrintBench(const BenchResult& result, bool json);
void PrintComparison(const Comparison& result, bool json);
void PrintPlan(const std::string& path, uintmax_t bytes, bool json);
void PrintReport(const std::string& report_json, bool json);
void PrintProviders(const std::string& providers_json, bool json);
void PrintTestTotals(const std::vector<CaseResult>& cases, bool json);
// With `json`, only a failure is printed, and that as a message.
void PrintCase(const CaseResult& result, bool json);

// The names in the library's listing.
std::vector<std::string> ProviderNames(const std::string& providers_json);
// Also a Chrome trace, in which the steps follow one another with no gaps.
std::string ProfileToJson(const std::vector<StepTime>& profile);

}  // namespace onnx_run
