#include "apps/onnx-run/inputs/given.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "apps/onnx-run/files.h"
#include "apps/onnx-run/formats/convert.h"
#include "apps/onnx-run/formats/json.h"
#include "apps/onnx-run/formats/npy.h"
#include "apps/onnx-run/inputs/sources.h"
#include "apps/onnx-run/pictures/tensors.h"

namespace onnx_run {
namespace {

bool IsAllowed(const Shape& shape, const Shape& declared) {
  return std::ranges::equal(shape, declared,
                            [](int64_t size, int64_t fixed) { return fixed < 0 || size == fixed; });
}

// Adds leading axes of size 1, as for a batch of one. Failing that, a flat list in text fills a
// shape that has at most one free size. What still does not fit is left for the library to refuse.
StatusOr<Tensor> InDeclaredShape(const Tensor& tensor, const ferrite_port& port, bool is_text) {
  Shape shape = tensor.shape();
  if (port.rank < 0 || std::ssize(shape) == port.rank) return tensor;
  const Shape declared(port.shape, port.shape + port.rank);
  const bool is_list = is_text && shape.size() == 1;
  if (shape.size() < declared.size())
    shape.insert(shape.begin(), declared.size() - shape.size(), 1);
  if (IsAllowed(shape, declared)) return tensor.Reshaped(shape);
  if (!is_list || std::ranges::count(declared, -1) > 1) return tensor;

  auto rest = static_cast<int64_t>(tensor.element_count());
  for (const int64_t size : declared) {
    if (size == 0 || rest % size != 0) return tensor;
    rest /= std::abs(size);
  }
  if (std::ranges::count(declared, -1) == 0 && rest != 1) return tensor;
  shape = declared;
  std::ranges::replace(shape, -1, rest);
  return tensor.Reshaped(shape);
}

StatusOr<Value> DecodeAsStored(const Source& source) {
  if (source.encoding == Encoding::kNpy) return DecodeNpy(source.bytes);
  if (source.encoding == Encoding::kJson) return DecodeJson(source.bytes, *source.port);
  const StatusOr<NamedValue> named = DecodePb(source.bytes, source.port->kind);
  if (named.ok()) return named->value;
  if (absl::EndsWithIgnoreCase(source.origin, ".pb")) return named.status();
  return Failure("expected an .npy, .npz, .pb, JSON, PNG or JPEG file");
}

StatusOr<Value> DecodeForPort(const Source& source, Rounding rounding) {
  LET(value, DecodeAsStored(source));
  const ferrite_port& port = Present(*source.port);
  if (value.kind() != FERRITE_VALUE_TENSOR || port.kind != FERRITE_VALUE_TENSOR) return value;
  LET(converted, ConvertWithoutLoss(Tensor(value), port.dtype, rounding));
  return InDeclaredShape(converted, port, source.encoding == Encoding::kJson);
}

// `sources` are all those of one input.
StatusOr<Value> DecodeInput(std::span<Source> sources, const Arguments& arguments,
                            const Session& session) {
  std::vector<Member> pictures;
  for (Source& source : sources) {
    if (source.encoding != Encoding::kPicture) continue;
    pictures.push_back({source.origin, std::move(source.bytes)});
  }
  const Source& first = sources.front();
  if (pictures.size() == sources.size()) {
    return PicturesToTensor(pictures, Present(*first.port), session, arguments.pictures);
  }
  if (sources.size() > 1) return Failure("it is given more than once");
  StatusOr<Value> value =
      DecodeForPort(first, arguments.rounds ? Rounding::kAllowed : Rounding::kRefused);
  return first.origin.empty() ? value : Within(first.origin, value);
}

Status AddDataSet(const std::string& folder, const Ports& ports, std::vector<NamedValue>& inputs) {
  LET(data_set, ReadDataSet(folder, "input_", ports));
  if (data_set.empty() && !ports.empty()) {
    return Failure("the data set '", folder, "' has no input_K.pb files");
  }
  std::erase_if(data_set, [&](const NamedValue& named) {
    return std::ranges::count(inputs, named.name, &NamedValue::name) != 0;
  });
  inputs.insert(inputs.end(), data_set.begin(), data_set.end());
  return OkStatus();
}

}  // namespace

StatusOr<std::vector<NamedValue>> ReadInputs(const Arguments& arguments, const Session& session) {
  std::vector<Source> sources;
  for (const std::string& word : arguments.inputs) {
    LET(found, FindSources(word, session));
    std::ranges::move(found, std::back_inserter(sources));
  }
  const PictureOptions& options = arguments.pictures;
  const bool prepares_pictures = options.resize || options.shorter_side || options.crop ||
                                 !options.mean.empty() || !options.deviation.empty();
  if (prepares_pictures &&
      std::ranges::count(sources, Encoding::kPicture, &Source::encoding) == 0) {
    return Failure(
        "only PNG and JPEG inputs are resized, cropped or normalised, and none is given");
  }

  std::vector<NamedValue> inputs;
  for (auto next = sources.begin(); next != sources.end();) {
    const ferrite_port* port = next->port;
    const auto end = std::stable_partition(
        next, sources.end(), [port](const Source& source) { return source.port == port; });
    LET(value, Within(absl::StrCat("input '", port->name, "'"),
                      DecodeInput({next, end}, arguments, session)));
    inputs.push_back({port->name, value});
    next = end;
  }
  if (!arguments.data_set.empty()) {
    RETURN_IF_FAILED(AddDataSet(arguments.data_set, session.inputs(), inputs));
  }
  return inputs;
}

}  // namespace onnx_run
