#include "apps/onnx-run/results/tolerance.h"

#include <filesystem>

#include "apps/onnx-run/files.h"
#include "apps/onnx-run/system.h"
#include "nlohmann/json.hpp"

namespace onnx_run {

StatusOr<Tolerance> ReadTolerance(const std::string& folder) {
  const std::string path = ToText(ToPath(folder) / "data.json");
  Tolerance tolerance;
  if (std::error_code error; !std::filesystem::exists(ToPath(path), error)) return tolerance;
  LET(text, ReadFile(path));
  try {
    const nlohmann::json json = nlohmann::json::parse(text);
    tolerance.rtol = json.value("rtol", tolerance.rtol);
    tolerance.atol = json.value("atol", tolerance.atol);
    if (json.contains("relative_l2")) tolerance.relative_l2 = json["relative_l2"].get<double>();
  } catch (const nlohmann::json::exception& mistake) {
    return Failure(path, ": ", mistake.what());
  }
  return tolerance;
}

}  // namespace onnx_run
