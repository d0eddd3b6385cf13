#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "api/boundary.h"
#include "core/session/session.h"

namespace ferrite::api {

struct Setup {
  std::shared_ptr<const Environment> environment;
  SessionOptions options;
  Watcher watcher;
};

// `options` may be null.
StatusOr<Setup> SetupOf(const ferrite_session_options* options);
Status OpenSession(const Source& source, const ferrite_session_options* options,
                   ferrite_session** session);
// As ferrite_session_prepare.
StatusOr<exec::Report> PrepareFor(Session& session, const ferrite_shape* shapes, size_t count,
                                  ProgressMeter meter = {});

// Ports as C sees them. The names belong to the session.
class PortViews {
 public:
  // `graph` is given when the ports are its outputs.
  explicit PortViews(const Ports& ports, const Graph* graph = nullptr);
  PortViews(const PortViews&) = delete;
  PortViews& operator=(const PortViews&) = delete;

  size_t size() const { return ports_.size(); }
  const ferrite_port* at(size_t index) const { return index < size() ? ports_[index] : nullptr; }

 private:
  struct View {
    std::string type;
    std::vector<int64_t> shape;
    std::vector<const char*> dim_names;
    ferrite_port port;
  };

  const ferrite_port* Add(const Port& port, const Node* maker = nullptr, int64_t node_index = -1);

  std::deque<View> views_;  // Of the ports and of their elements.
  std::vector<const ferrite_port*> ports_;
};

}  // namespace ferrite::api

struct ferrite_session : ferrite::api::Counted {
  explicit ferrite_session(std::unique_ptr<ferrite::Session> opened);

  const std::unique_ptr<ferrite::Session> session;
  const ferrite::api::PortViews inputs;
  const ferrite::api::PortViews outputs;
  const ferrite::api::PortViews initializers;
  std::vector<ferrite_entry> metadata;
  ferrite_model_info info;
};
