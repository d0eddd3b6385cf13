// PhiloxRandom, whose state is an input and an output, so that it is a pure function.

#include "core/ops/indexing.h"
#include "core/ops/philox.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

// The four words of the counter in `state`, after `blocks` more blocks.
std::array<Expr, 4> Advanced(const Operand& state, const Index& i, const Expr& blocks) {
  std::array<Expr, 4> counter;
  Expr carry = Convert(blocks, Type::kU32);
  for (int word = 0; word < 4; ++word) {
    counter[word] = state[i.At({word})] + carry;
    carry = Convert(counter[word] < carry, Type::kU32);
  }
  return counter;
}

Status LowerPhiloxRandom(Lowering& op) {
  const Operand state = op.Input(0);
  if (state.dtype() != DType::kUint32) {
    return Invalid("the state must be uint32, but is ", std::string(Name(state.dtype())));
  }
  FERRITE_TRY(RequireShape(op, 0, "the state", {6}));
  FERRITE_ASSIGN(const Shape shape, ShapeFromInput(op, 1, "the shape"));
  const Dim blocks = CeilDiv(ElementCount(shape), 4);
  if (op.shapes().Less(ShapeContext::kMaxSymbol, blocks)) {
    return Exhausted("the shape ", op.shapes().Describe(shape), " has too many elements");
  }
  const Operand words = op.Scratch(DType::kUint32, {blocks * 4});
  op.Launch({blocks}, [=](const Index& i) {
    const std::array<Expr, 4> block =
        Philox(Advanced(state, i, i[0]), {state[i.At({4})], state[i.At({5})]});
    for (int word = 0; word < 4; ++word) words.Store(i.At({i[0] * 4 + word}), block[word]);
  });
  FERRITE_TRY(op.Define(0, DType::kUint32, shape,
                        [=](const Index& i) { return words[i.At({Flatten(i, shape)})]; }));
  return op.Define(1, [=](const Index& i) {
    Expr next = state[i];
    const std::array<Expr, 4> counter = Advanced(state, i, blocks);
    for (int word = 0; word < 4; ++word) next = Select(i[0] == word, counter[word], next);
    return next;
  });
}

constexpr Operator kPhiloxRandomOperators[] = {{"ai.ferrite.PhiloxRandom", LowerPhiloxRandom}};

}  // namespace

std::span<const Operator> PhiloxRandomOperators() { return kPhiloxRandomOperators; }

}  // namespace ferrite::ops
