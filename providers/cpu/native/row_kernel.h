#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "core/kernel/builder.h"
#include "providers/cpu/jit/jit.h"

namespace ferrite::cpu {

// An element-wise part of a native operator, written in the kernel language over a grid of rows.
class RowKernel {
 public:
  // The size that each run gives at position `index`. The first is the number of rows.
  static Dim Size(int index) { return Dim::Symbol(index, 0, int64_t{1} << 40); }

  // `builder` has the grid {Size(0)}.
  static StatusOr<RowKernel> Compile(Jit& jit, kernel::Builder& builder) {
    FERRITE_ASSIGN(kernel::BuiltKernel built, builder.Finish(64));
    if (built.parameters.size() > kMaxParameters)
      return Internal("a row kernel has too many sizes");
    RowKernel result;
    FERRITE_ASSIGN(result.function_, jit.Compile(built.kernel));
    result.parameters_ = std::move(built.parameters);
    return result;
  }

  // There must be at least one row.
  void Run(std::initializer_list<const void*> buffers, std::initializer_list<int64_t> sizes) const {
    Run(buffers.begin(), sizes);
  }
  void Run(const void* const* buffers, std::initializer_list<int64_t> sizes) const {
    std::array<int64_t, kMaxParameters> values;
    for (size_t index = 0; index < parameters_.size(); ++index) {
      values[index] = parameters_[index].size.Evaluate({sizes.begin(), sizes.size()});
    }
    const int64_t begin = 0;
    FaultRecord fault;
    const KernelArguments arguments{.buffers = const_cast<void* const*>(buffers),
                                    .parameters = values.data(),
                                    .begin = &begin,
                                    .end = sizes.begin(),
                                    .fault = &fault};
    function_(&arguments);
  }

 private:
  static constexpr size_t kMaxParameters = 16;

  KernelFunction function_ = nullptr;
  std::vector<kernel::Parameter> parameters_;
};

}  // namespace ferrite::cpu
