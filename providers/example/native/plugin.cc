// A provider with its own code for one operator, Softsign on float32, and no kernel language.
// Every other node goes to the session's next provider.

#include <cmath>
#include <cstdio>
#include <ferrite_provider.hpp>

using namespace ferrite::provider;

struct ferrite_program {
  Program source;
};

struct ferrite_context {
  const Program& program;
};

namespace {

ferrite_provider_error* DescribeDevice(uint32_t, ferrite_device_info* info) {
  std::snprintf(info->name, sizeof(info->name), "Softsign on the host");
  std::snprintf(info->fingerprint, sizeof(info->fingerprint), "softsign-1");
  info->kind = FERRITE_DEVICE_CPU;
  return nullptr;
}

// The layout requests stay zero, which asks for dense, row-major operands.
ferrite_provider_error* Claim(ferrite_device*, ferrite_bytes offered, ferrite_claim* claim) {
  return Guard([&] {
    const Node node = ReadNode(offered);
    if (node.op == "Softsign" && node.inputs[0].dtype == DType::kFloat32) {
      claim->answer = FERRITE_CLAIM_NATIVE;
    } else {
      claim->answer = FERRITE_CLAIM_NO;
      std::snprintf(claim->reason, sizeof(claim->reason), "it has only Softsign on float32");
    }
  });
}

void Softsign(const Run& run, const Node& node) {
  const float* x = run.Address<float>(*node.inputs[0].binding);
  float* y = run.Address<float>(*node.outputs[0].binding);
  int64_t count = 1;
  for (const Size& size : node.outputs[0].shape) count *= run.Evaluate(size);
  for (int64_t k = 0; k < count; ++k) y[k] = x[k] / (1 + std::abs(x[k]));
}

ferrite_provider_error* Submit(ferrite_context* context, const ferrite_submission* submission) {
  return Guard([&] {
    Run run(context->program, *submission);
    run.Steps([&](const Native& step) -> std::optional<Fault> {
      Softsign(run, step.node);
      return std::nullopt;
    });
  });
}

constexpr ferrite_provider kTable = [] {
  ferrite_provider table = {};
  table.struct_size = sizeof(table);
  table.abi_major = FERRITE_PROVIDER_ABI_MAJOR;
  table.abi_minor = FERRITE_PROVIDER_ABI_MINOR;
  table.name = "softsign";
  table.count_devices = [](uint32_t* count) { return Guard([&] { *count = 1; }); };
  table.describe_device = DescribeDevice;
  table.open = [](const ferrite_open_info*, ferrite_device** device) {
    return Guard([&] { *device = nullptr; });
  };
  table.close = [](ferrite_device*) {};
  table.claim = Claim;
  table.compile = [](ferrite_device*, ferrite_bytes steps, ferrite_program** program) {
    return Guard([&] { *program = new ferrite_program{ReadProgram(steps)}; });
  };
  table.release_program = [](ferrite_program* program) { delete program; };
  table.create_context = [](ferrite_program* program, ferrite_context** context) {
    return Guard([&] { *context = new ferrite_context{program->source}; });
  };
  table.release_context = [](ferrite_context* context) { delete context; };
  table.submit = Submit;
  table.wait = [](ferrite_context*, ferrite_fault* fault) {
    return Guard([&] { *fault = kNoFault; });
  };
  return table;
}();

}  // namespace

const ferrite_provider* ferrite_provider_entry(const ferrite_host* host) {
  return Connect(host, kTable);
}
