#include "api/session_handle.h"
#include "core/import/import.h"
#include "core/session/json.h"

namespace ferrite::api {
namespace {

Status Open(const ferrite_session_options* options, absl::FunctionRef<StatusOr<Model>()> import,
            ferrite_session** session) {
  FERRITE_REQUIRE(session);
  constexpr size_t kFirstSize = FERRITE_SIZE_THROUGH(ferrite_session_options, entry_count);
  FERRITE_ASSIGN(const auto given, ReadStruct(options, kFirstSize, "options"));
  FERRITE_ASSIGN(const auto entries, Array(given.entries, given.entry_count, "entries"));
  SessionOptions parsed;
  for (const auto& [key, value] : entries) {
    FERRITE_REQUIRE(key);
    FERRITE_REQUIRE(value);
    FERRITE_TRY(parsed.Set(key, value));
  }
  FERRITE_ASSIGN(const auto environment, EnvironmentOf(given.environment));
  FERRITE_ASSIGN(Model model, import());
  FERRITE_ASSIGN(auto opened, Session::Create(environment, std::move(model), parsed));
  *session = new ferrite_session(std::move(opened));
  return OkStatus();
}

StatusOr<std::vector<std::vector<int64_t>>> ReadShapes(std::span<const ferrite_shape> shapes) {
  std::vector<std::vector<int64_t>> copies;
  for (const ferrite_shape& shape : shapes) {
    FERRITE_ASSIGN(const auto sizes, Array(shape.sizes, shape.rank, "sizes"));
    copies.emplace_back(sizes.begin(), sizes.end());
  }
  return copies;
}

}  // namespace

PortViews::PortViews(const Ports& ports) {
  for (const Port& port : ports.all()) ports_.push_back(Add(port));
}

const ferrite_port* PortViews::Add(const Port& port) {
  View& view = views_.emplace_back();
  view.type = Describe(port);
  if (port.shape) {
    for (const DeclaredDim& dim : *port.shape) {
      view.shape.push_back(std::max<int64_t>(dim.size, -1));
      view.dim_names.push_back(dim.name.c_str());
    }
  }
  view.port = {.struct_size = sizeof(ferrite_port),
               .name = port.name.c_str(),
               .type = view.type.c_str(),
               .kind = static_cast<int32_t>(port.kind),
               .dtype = static_cast<int32_t>(port.dtype),
               .rank = port.shape ? static_cast<int32_t>(port.shape->size()) : -1,
               .shape = view.shape.data(),
               .dim_names = view.dim_names.data(),
               .element = port.element != nullptr ? Add(*port.element) : nullptr};
  return &view.port;
}

}  // namespace ferrite::api

using namespace ferrite;
using namespace ferrite::api;

ferrite_session::ferrite_session(std::unique_ptr<Session> opened)
    : session(std::move(opened)),
      inputs(session->inputs()),
      outputs(session->outputs()),
      initializers(session->initializers()) {
  for (const auto& [key, value] : session->metadata()) {
    metadata.push_back({key.c_str(), value.c_str()});
  }
}

ferrite_error* ferrite_session_open(const char* path, const ferrite_session_options* options,
                                    ferrite_session** session) {
  return GuardArithmetic([&]() -> Status {
    FERRITE_REQUIRE(path);
    const auto import = [&] { return ImportModel(path); };
    return Open(options, import, session);
  });
}

ferrite_error* ferrite_session_open_memory(const void* bytes, size_t size, const char* data_folder,
                                           const ferrite_session_options* options,
                                           ferrite_session** session) {
  return GuardArithmetic([&]() -> Status {
    FERRITE_ASSIGN(const auto model, Array(static_cast<const std::byte*>(bytes), size, "bytes"));
    const auto import = [&] { return ImportModel(model, data_folder ? data_folder : ""); };
    return Open(options, import, session);
  });
}

void ferrite_session_retain(ferrite_session* session) { Retain(session); }
void ferrite_session_release(ferrite_session* session) { Release(session); }

size_t ferrite_session_input_count(const ferrite_session* session) {
  return session ? session->inputs.size() : 0;
}

const ferrite_port* ferrite_session_input(const ferrite_session* session, size_t index) {
  return session ? session->inputs.at(index) : nullptr;
}

size_t ferrite_session_output_count(const ferrite_session* session) {
  return session ? session->outputs.size() : 0;
}

const ferrite_port* ferrite_session_output(const ferrite_session* session, size_t index) {
  return session ? session->outputs.at(index) : nullptr;
}

size_t ferrite_session_initializer_count(const ferrite_session* session) {
  return session ? session->initializers.size() : 0;
}

const ferrite_port* ferrite_session_initializer(const ferrite_session* session, size_t index) {
  return session ? session->initializers.at(index) : nullptr;
}

size_t ferrite_session_metadata_count(const ferrite_session* session) {
  return session ? session->metadata.size() : 0;
}

const ferrite_entry* ferrite_session_metadata(const ferrite_session* session, size_t index) {
  return index < ferrite_session_metadata_count(session) ? &session->metadata[index] : nullptr;
}

ferrite_error* ferrite_session_prepare(ferrite_session* session, const ferrite_shape* shapes,
                                       size_t shape_count, ferrite_blob** json) {
  return GuardArithmetic([&]() -> Status {
    FERRITE_REQUIRE(session);
    Session& opened = *session->session;
    FERRITE_ASSIGN(const auto chosen,
                   shapes ? ReadShapes({shapes, shape_count}) : opened.FixedShapes());
    FERRITE_ASSIGN(const exec::Report report, opened.Prepare(chosen));
    if (json != nullptr) *json = new ferrite_blob(ReportToJson(opened, report));
    return OkStatus();
  });
}

ferrite_error* ferrite_session_upload(ferrite_session* session, const ferrite_value* tensor,
                                      ferrite_value** uploaded) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(session);
    FERRITE_ASSIGN(const Tensor* held, TensorIn(tensor, "tensor"));
    FERRITE_REQUIRE(uploaded);
    return Give(session->session->Upload(*held), uploaded);
  });
}

ferrite_error* ferrite_session_counters(const ferrite_session* session,
                                        ferrite_counters* counters) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(session);
    FERRITE_REQUIRE(counters);
    const Counters now = session->session->counters();
    return WriteStruct({.graph_compilations = now.graph_compilations,
                        .device_compilations = now.device_compilations,
                        .uploaded_bytes = now.uploaded_bytes,
                        .downloaded_bytes = now.downloaded_bytes,
                        .device_allocations = now.device_allocations,
                        .device_recordings = now.device_recordings,
                        .device_submissions = now.device_submissions,
                        .device_waits = now.device_waits},
                       counters, FERRITE_SIZE_THROUGH(ferrite_counters, device_compilations),
                       "counters");
  });
}
