#pragma once

#include <utility>

#include "api/tests/interop/application.h"
#include "api/tests/support.h"

using Session = std::shared_ptr<ferrite_session>;

// A session on an application's device.
class Interop : public testing::Test {
 protected:
  using enum Application::Timeline;
  using Names = std::vector<const char*>;

  struct Node {
    const char* op;
    Names inputs;
    const char* output;
  };

  ferrite_session_options Options() const {
    return {.struct_size = sizeof(ferrite_session_options),
            .environment = environment_.get(),
            .entries = entries_.data(),
            .entry_count = entries_.size(),
            .application_device = device_};
  }

  // An input whose name starts with 'i' is int32, and any other is float32. They have any shape.
  Outcome Open(const Names& inputs, const std::vector<Node>& nodes, const Names& outputs) {
    ferrite_graph* graph = nullptr;
    EXPECT_SUCCEEDS(ferrite_graph_create(21, &graph));
    for (const char* name : inputs) {
      const int32_t dtype = name[0] == 'i' ? FERRITE_INT32 : FERRITE_FLOAT32;
      EXPECT_SUCCEEDS(ferrite_graph_add_input(graph, name, dtype, -1, nullptr));
    }
    for (const auto& [op, operands, output] : nodes) {
      const ferrite_node node = {sizeof(node), op, operands.data(), operands.size(), &output, 1};
      EXPECT_SUCCEEDS(ferrite_graph_add_node(graph, &node));
    }
    for (const char* name : outputs) EXPECT_SUCCEEDS(ferrite_graph_add_output(graph, name));
    const ferrite_session_options options = Options();
    ferrite_session* session = nullptr;
    Outcome outcome = ferrite_session_open_graph(graph, &options, &session);
    session_ = {session, ferrite_session_release};
    ferrite_graph_release(graph);
    return outcome;
  }

  // y = -(x * x)
  Outcome OpenSquare() {
    return Open({"x"}, {{"Mul", {"x", "x"}, "s"}, {"Neg", {"s"}, "y"}}, {"y"});
  }

  Outcome TryImport(const void* buffer, const Ints& shape, int32_t dtype = FERRITE_FLOAT32) {
    ferrite_value* tensor = nullptr;
    Outcome outcome = ferrite_session_import_buffer(
        session_.get(), buffer, dtype, static_cast<int32_t>(shape.size()), shape.data(), &tensor);
    imported_ = Own(tensor);
    return outcome;
  }

  Value Import(size_t offset, const Ints& shape, int32_t dtype = FERRITE_FLOAT32) {
    EXPECT_EQ(TryImport(application_->Buffer(offset), shape, dtype).message, "");
    return std::move(imported_);
  }

  // A null output is not bound, and its result goes to `results_`.
  Outcome Run(const std::vector<Value>& inputs, const std::vector<Value>& outputs) {
    std::vector<ferrite_value*> given;
    for (const Value& value : inputs) given.push_back(value.get());
    std::vector<ferrite_value*> taken;
    for (const Value& value : outputs) taken.push_back(value.get());
    Outcome outcome = ferrite_session_run(session_.get(), &run_, nullptr, given.data(),
                                          given.size(), nullptr, taken.data(), taken.size());
    results_.clear();
    for (size_t k = 0; k < taken.size(); ++k) {
      if (outputs[k] == nullptr) results_.push_back(Own(taken[k]));
    }
    return outcome;
  }

  void Write(size_t offset, const Floats& values) { application_->Write(offset, values, {}); }
  Floats Read(size_t offset, size_t count) { return application_->Read(offset, count); }

  ferrite_counters Counters() const {
    ferrite_counters counters = {sizeof(counters)};
    EXPECT_SUCCEEDS(ferrite_session_counters(session_.get(), &counters));
    return counters;
  }
  uint64_t BytesThroughHost() const {
    return Counters().uploaded_bytes + Counters().downloaded_bytes;
  }

  static void ExpectError(const Outcome& outcome, int32_t code, const char* text) {
    EXPECT_EQ(outcome.code, code) << outcome.message;
    EXPECT_THAT(outcome.message, testing::HasSubstr(text));
  }

  // First, since its device must outlive the rest.
  std::unique_ptr<Application> application_ = NewApplication();
  const void* device_ = application_->Device();
  std::vector<ferrite_entry> entries_ = {{"provider", application_->provider()}};
  std::shared_ptr<ferrite_environment> environment_;
  ferrite_run_options run_ = {sizeof(run_)};
  Session session_;
  Value imported_;
  std::vector<Value> results_;
};
