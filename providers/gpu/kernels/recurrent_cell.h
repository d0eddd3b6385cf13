#pragma once

#include <functional>
#include <vector>

#include "providers/gpu/kernels/node.h"

// The arithmetic of RNN, GRU and LSTM for one unit, apart from the products.
namespace ferrite::gpu {

// Each unit of a sequence carries a few float32 values, its state. Between time steps the first is
// the hidden value, and an LSTM's second is its cell.
struct Cell {
  // What a phase is given. The first two have one value for each of the phase's gates.
  struct Terms {
    Values from_input;  // With the biases.
    Values from_state;  // R times the first value of every unit's state.
    Values state;
    Values constants;  // The unit's element in each of `constant_rows`.
  };

  // A part of a time step, which starts when every unit has finished the one before.
  struct Phase {
    int first_gate;
    int gates;
    std::function<Values(const Terms& terms)> advance;  // Gives the next state.
  };

  int gates = 1;
  int state_size = 1;
  std::vector<Phase> phases;
  // The gates from this one on do not have their recurrent bias in `from_input`.
  int first_late_bias = 4;
  // An input of shape [direction, row * unit], and those of its rows that the phases need.
  int constants_input = 0;
  std::vector<int> constant_rows;
};

// The positions of the three operators' operands.
namespace recurrent {
enum Input { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };
enum Output { kY, kLastHidden, kLastCell };
}  // namespace recurrent

// Fails for a node whose activations are left to the generic lowering.
StatusOr<Cell> ReadCell(const abi::Node& node);

}  // namespace ferrite::gpu
