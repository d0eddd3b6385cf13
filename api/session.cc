#include "api/custom_operator.h"
#include "api/session_handle.h"
#include "api/watcher.h"
#include "core/session/extra_outputs.h"

namespace ferrite::api {

StatusOr<Setup> SetupOf(const ferrite_session_options* options) {
  constexpr size_t kFirstSize = FERRITE_SIZE_THROUGH(ferrite_session_options, entry_count);
  FERRITE_ASSIGN(const auto given, ReadStruct(options, kFirstSize, "options"));
  FERRITE_ASSIGN(const auto entries, Array(given.entries, given.entry_count, "entries"));
  FERRITE_ASSIGN(const auto custom,
                 Array(given.custom_operators, given.custom_operator_count, "custom_operators"));
  Setup setup = {.watcher = WatcherOf(given)};
  FERRITE_ASSIGN(setup.options.custom_operators, CustomOperatorsOf(custom));
  setup.options.application_device = given.application_device;
  // The estimate of what copies cost takes the inputs and outputs to be on the host.
  if (given.application_device != nullptr) FERRITE_TRY(setup.options.Set("weigh_copies", "0"));
  for (const auto& [key, value] : entries) {
    FERRITE_REQUIRE(key);
    FERRITE_REQUIRE(value);
    FERRITE_TRY(setup.options.Set(key, value));
  }
  FERRITE_ASSIGN(setup.environment, EnvironmentOf(given.environment));
  return setup;
}

Status OpenSession(const Source& source, const ferrite_session_options* options,
                   ferrite_session** session) {
  FERRITE_REQUIRE(session);
  FERRITE_ASSIGN(const Setup setup, SetupOf(options));
  FERRITE_ASSIGN(auto opened,
                 Session::Open(setup.environment, source, setup.options, setup.watcher));
  *session = new ferrite_session(std::move(opened));
  return OkStatus();
}

StatusOr<exec::Report> PrepareFor(Session& session, const ferrite_shape* shapes, size_t count,
                                  ProgressMeter meter) {
  std::vector<std::vector<int64_t>> copies;
  if (shapes == nullptr) {
    FERRITE_ASSIGN(copies, session.FixedShapes());
  }
  for (const ferrite_shape& shape : std::span(shapes, shapes != nullptr ? count : 0)) {
    FERRITE_ASSIGN(const auto sizes, Array(shape.sizes, shape.rank, "sizes"));
    copies.emplace_back(sizes.begin(), sizes.end());
  }
  return session.Prepare(copies, meter);
}

PortViews::PortViews(const Ports& ports, const Graph* graph) {
  const auto makers = graph != nullptr ? MakersOfOutputs(*graph) : std::vector<const Node*>();
  for (const Port& port : ports.all()) {
    const Node* maker = makers.empty() ? nullptr : makers[size()];
    ports_.push_back(Add(port, maker, maker != nullptr ? maker - graph->nodes.data() : -1));
  }
}

const ferrite_port* PortViews::Add(const Port& port, const Node* maker, int64_t node_index) {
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
               .element = port.element != nullptr ? Add(*port.element) : nullptr,
               .node = maker != nullptr ? maker->name.c_str() : "",
               .op = maker != nullptr ? maker->source_op.c_str() : "",
               .node_index = node_index};
  return &view.port;
}

}  // namespace ferrite::api

using namespace ferrite;
using namespace ferrite::api;

ferrite_session::ferrite_session(std::unique_ptr<Session> opened)
    : session(std::move(opened)),
      inputs(session->inputs()),
      outputs(session->outputs(), session->model().graph.get()),
      initializers(session->initializers()) {
  const ModelInfo& own = session->model().info;
  info = {sizeof(info),
          own.producer_name.c_str(),
          own.producer_version.c_str(),
          own.domain.c_str(),
          own.description.c_str(),
          own.graph_name.c_str(),
          own.graph_description.c_str(),
          own.version};
  for (const auto& [key, value] : session->model().metadata) {
    metadata.push_back({key.c_str(), value.c_str()});
  }
}

ferrite_error* ferrite_session_open(const char* path, const ferrite_session_options* options,
                                    ferrite_session** session) {
  return GuardArithmetic([&]() -> Status {
    FERRITE_REQUIRE(path);
    return OpenSession(Source::File(path), options, session);
  });
}

ferrite_error* ferrite_session_open_memory(const void* bytes, size_t size, const char* data_folder,
                                           const ferrite_session_options* options,
                                           ferrite_session** session) {
  return GuardArithmetic([&]() -> Status {
    FERRITE_ASSIGN(const auto model, Array(static_cast<const std::byte*>(bytes), size, "bytes"));
    return OpenSession(Source::Memory(model, data_folder ? data_folder : ""), options, session);
  });
}

ferrite_error* ferrite_session_save(ferrite_session* session, const char* path) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(session);
    FERRITE_REQUIRE(path);
    return session->session->Save(path);
  });
}

ferrite_error* ferrite_session_trim(ferrite_session* session) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(session);
    session->session->Trim();
    return OkStatus();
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

const ferrite_model_info* ferrite_session_model_info(const ferrite_session* session) {
  return session ? &session->info : nullptr;
}

ferrite_error* ferrite_session_upload(ferrite_session* session, const ferrite_value* tensor,
                                      ferrite_value** uploaded) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(session);
    FERRITE_ASSIGN(const Tensor held, TensorIn(tensor, "tensor"));
    FERRITE_REQUIRE(uploaded);
    return Give(session->session->Upload(held), uploaded);
  });
}

ferrite_error* ferrite_session_import_buffer(ferrite_session* session, const void* buffer,
                                             int32_t dtype, int32_t rank, const int64_t* shape,
                                             ferrite_value** tensor) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(session);
    FERRITE_REQUIRE(buffer);
    FERRITE_REQUIRE(tensor);
    FERRITE_ASSIGN(const DType type, SupportedType(dtype));
    FERRITE_ASSIGN(std::vector<int64_t> sizes, ShapeIn(shape, rank));
    return Give(session->session->Import(buffer, type, std::move(sizes)), tensor);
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
