#include "core/kernel/draft.h"

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/hash/hash.h"
#include "core/base/hash.h"
#include "core/kernel/prune.h"

namespace ferrite::kernel {
namespace {

using Kind = Expr::Node::Kind;

bool HasCounters(const Atom& atom) {
  return atom.kind == Atom::Kind::kCounter || atom.a.HasCounters() || atom.b.HasCounters();
}

bool SameAtom(const Atom* x, const Atom* y) {
  return x->kind == y->kind && x->id == y->id && x->a == y->a && x->b == y->b;
}

// The product of atoms that have counters, and of a coefficient that has none.
struct Product {
  absl::InlinedVector<const Atom*, 2> atoms;
  Dim coefficient;
};

// Writes `dim` as a sum of products with distinct atoms, which point into it.
absl::InlinedVector<Product, 6> GroupByCounters(const Dim& dim) {
  absl::InlinedVector<Product, 6> products;
  if (dim.constant() != 0) products.push_back({{}, dim.constant()});
  for (const Term& term : dim.terms()) {
    Product product = {{}, term.coefficient};
    for (const Atom& atom : term.factors) {
      if (HasCounters(atom)) {
        product.atoms.push_back(&atom);
      } else {
        product.coefficient = product.coefficient * ToDim(atom);
      }
    }
    const auto like = std::ranges::find_if(products, [&](const Product& other) {
      return std::ranges::equal(other.atoms, product.atoms, SameAtom);
    });
    if (like == products.end()) {
      products.push_back(std::move(product));
    } else {
      like->coefficient = like->coefficient + product.coefficient;
    }
  }
  return products;
}

// Moves workgroup memory behind the other buffers, and drops requirements that nothing has.
void TidyWorkgroup(Kernel& kernel) {
  std::vector<Buffer> ordered;
  std::vector<int64_t> moved_to(kernel.buffers.size());
  for (const bool workgroup : {false, true}) {
    for (size_t k = 0; k < moved_to.size(); ++k) {
      if ((kernel.buffers[k].workgroup_elements != 0) != workgroup) continue;
      moved_to[k] = std::ssize(ordered);
      ordered.push_back(kernel.buffers[k]);
    }
  }
  kernel.buffers = std::move(ordered);
  bool has_subgroups = false;
  bool has_matrices = false;
  for (Instruction& in : kernel.instructions) {
    if (IsAccess(in.op) && in.immediate >= 0 && in.immediate < std::ssize(moved_to))
      in.immediate = moved_to[in.immediate];
    has_subgroups |= in.op == Op::kSubgroupReduce;
    has_matrices |= in.type >= Type::kMatrixA;
  }
  if (!has_matrices) kernel.matrix = {};
  if (!has_matrices && !has_subgroups) kernel.subgroup_size = 0;
}

}  // namespace

size_t Draft::InstructionHash::operator()(const Instruction& in) const {
  return absl::HashOf(static_cast<int>(in.op) << 8 | static_cast<int>(in.type), in.operands[0],
                      in.operands[1], in.operands[2], in.immediate);
}

Draft::Draft(const Shape& grid) : grid_(grid) {
  values_.reserve(32);
  shared_.reserve(28);
  Enter(NewBlock());
}

ValueIndex Draft::Fail(std::string message) {
  if (mistake_.empty()) mistake_ = std::move(message);
  return Share({.op = Op::kConstant, .type = Type::kIndex});
}

int Draft::NewBlock() {
  blocks_.emplace_back();
  return static_cast<int>(blocks_.size()) - 1;
}

void Draft::Enter(int id) {
  blocks_[id].open = true;
  blocks_[id].depth = static_cast<int>(stack_.size());
  stack_.push_back(id);
}

int Draft::Leave() {
  const int id = current();
  blocks_[id].open = false;
  stack_.pop_back();
  return id;
}

void Draft::Splice(int id) {
  std::vector<ValueIndex>& code = blocks_[current()].code;
  code.insert(code.end(), blocks_[id].code.begin(), blocks_[id].code.end());
}

ValueIndex Draft::Define(const Instruction& instruction, int home) {
  values_.push_back({instruction, home, static_cast<int>(grid_.size() + loops_.size()) - 1});
  return static_cast<ValueIndex>(values_.size()) - 1;
}

ValueIndex Draft::Append(const Instruction& instruction) {
  const ValueIndex value = Define(instruction, current());
  Append(value);
  return value;
}

ValueIndex Draft::Share(Instruction instruction) {
  auto& [a, b, c] = instruction.operands;
  if (IsCommutative(instruction.op) && a > b && values_[b].instruction.op != Op::kConstant)
    std::swap(a, b);
  const auto [entry, is_new] = shared_.try_emplace(instruction);
  if (!is_new && IsVisible(entry->second)) return entry->second;

  int depth = 0;
  int last_counter =
      instruction.op == Op::kGridIndex ? static_cast<int>(instruction.immediate) : -1;
  if (instruction.op == Op::kAccumulator) last_counter = static_cast<int>(grid_.size()) - 1;
  for (ValueIndex operand : {a, b, c}) {
    if (operand == kNoValue) break;
    depth = std::max(depth, DepthOf(operand));
    last_counter = std::max(last_counter, values_[operand].last_counter);
  }
  const int home = stack_[instruction.op == Op::kLoad ? LoadDepth(depth) : depth];
  const ValueIndex value = Define(instruction, home);
  values_[value].last_counter = last_counter;
  blocks_[home].code.push_back(value);
  return entry->second = value;
}

int Draft::NewCounter(ValueIndex loop) {
  loops_.push_back(loop);
  return ++values_[loop].last_counter;
}

int Draft::LoadDepth(int depth) const {
  int outermost = blocks_[current()].depth;
  while (outermost > depth && !blocks_[stack_[outermost]].guards_loads) --outermost;
  return outermost;
}

Expr Draft::ToExpr(ValueIndex value) const {
  auto node = std::make_shared<Expr::Node>(Kind::kValue, values_[value].instruction.type);
  node->builder = this;
  node->value = value;
  node->block = values_[value].block;
  return Expr(std::move(node));
}

bool Draft::IsVisible(const Expr::Node& value) const {
  // A new draft can have the address of one that has gone, so the numbers are checked too.
  return value.builder == this && value.value < std::ssize(values_) &&
         value.block < std::ssize(blocks_) && blocks_[value.block].open && IsVisible(value.value);
}

ValueIndex Draft::Find(const Expr::Node& operation) const {
  const auto found = operations_.find(&operation);
  return found != operations_.end() && IsVisible(found->second.value) ? found->second.value
                                                                      : kNoValue;
}

std::optional<int> Draft::Depth(const Expr& x) const {
  int depth = 0;
  absl::InlinedVector<const Expr::Node*, 16> pending = {x.node().get()};
  HashSet<const Expr::Node*> seen;
  while (!pending.empty()) {
    const Expr::Node* node = pending.back();
    pending.pop_back();
    if (node == nullptr) continue;
    if (node->kind == Kind::kValue) {
      if (!IsVisible(*node)) return std::nullopt;
      depth = std::max(depth, DepthOf(node->value));
    } else if (node->kind == Kind::kDim) {
      for (int id : node->dim.Counters()) {
        if (id < std::ssize(grid_)) continue;
        const size_t loop = id - grid_.size();
        if (loop >= loops_.size() || !IsVisible(loops_[loop])) return std::nullopt;
        depth = std::max(depth, DepthOf(loops_[loop]));
      }
    } else if (node->kind == Kind::kOperation && seen.insert(node).second) {
      if (const ValueIndex value = Find(*node); value != kNoValue) {
        depth = std::max(depth, DepthOf(value));
      } else {
        for (const Expr& operand : node->operands) pending.push_back(operand.node().get());
      }
    }
  }
  return depth;
}

ValueIndex Draft::Emit(const Expr& x) {
  if (!x.defined()) return Fail("an undefined expression is used");
  // The two sides of an untyped select may still differ in type.
  const Expr root = x.node()->untyped ? Convert(x, x.type()) : x;
  if (root.node()->kind != Kind::kOperation) return EmitLeaf(*root.node());
  const auto is_missing = [&](const Expr& operand) {
    return operand.defined() && operand.node()->kind == Kind::kOperation &&
           Find(*operand.node()) == kNoValue;
  };
  absl::InlinedVector<const Expr*, 32> path;
  if (is_missing(root)) path.push_back(&root);
  while (!path.empty()) {
    const Expr& last = *path.back();
    const std::array<Expr, 3>& operands = last.node()->operands;
    if (const auto missing = std::ranges::find_if(operands, is_missing);
        missing != operands.end()) {
      path.push_back(&*missing);
    } else {
      operations_.insert_or_assign(last.node().get(), Emitted{last, EmitOperation(*last.node())});
      path.pop_back();
    }
  }
  return Find(*root.node());
}

ValueIndex Draft::EmitOperation(const Expr::Node& node) {
  Instruction instruction = {node.op, node.type};
  for (int k = 0; k < OperandCount(node.op); ++k) {
    const Expr::Node& operand = *node.operands[k].node();
    if (node.op == Op::kAdd && k == 1 && operand.kind == Kind::kDim)
      return EmitDim(operand.dim, instruction.operands[0]);
    instruction.operands[k] = operand.kind == Kind::kOperation ? Find(operand) : EmitLeaf(operand);
  }
  return Share(instruction);
}

ValueIndex Draft::EmitLeaf(const Expr::Node& node) {
  if (node.kind == Kind::kDim) return EmitDim(node.dim);
  if (node.kind == Kind::kConstant)
    return Share({.op = Op::kConstant, .type = node.type, .immediate = node.bits});
  if (node.kind == Kind::kMistake) return Fail(*node.mistake);
  if (IsVisible(node)) return node.value;
  if (node.builder != this || node.value >= std::ssize(values_))
    return Fail("a value of another kernel is used");
  return Fail(absl::StrCat("the ", TypeName(node.type), " value of a ",
                           OpName(values_[node.value].instruction.op),
                           " is used outside its block"));
}

ValueIndex Draft::EmitParameter(const Parameter& parameter) {
  const auto known = std::ranges::find_if(parameters_, [&](const Parameter& other) {
    return other.is_iteration == parameter.is_iteration && other.size == parameter.size;
  });
  const int64_t number = known - parameters_.begin();
  if (known == parameters_.end()) parameters_.push_back(parameter);
  return Share({.op = Op::kParameter, .type = Type::kIndex, .immediate = number});
}

ValueIndex Draft::EmitCounter(int id) {
  if (id < std::ssize(grid_))
    return Share({.op = Op::kGridIndex, .type = Type::kIndex, .immediate = id});
  const size_t loop = id - grid_.size();
  if (loop < loops_.size() && IsVisible(loops_[loop])) return loops_[loop];
  return Fail(absl::StrCat("counter i", id, " is used outside its loop"));
}

ValueIndex Draft::IndexOperation(Op op, ValueIndex a, ValueIndex b) {
  return Share({op, Type::kIndex, {a, b, kNoValue}});
}

ValueIndex Draft::EmitAtom(const Atom& atom) {
  if (atom.kind == Atom::Kind::kCounter) return EmitCounter(atom.id);
  const ValueIndex a = EmitDim(atom.a);
  const ValueIndex b = EmitDim(atom.b);
  const bool natural = atom.a.LowerBound() >= 0 && atom.b.LowerBound() >= 0;
  switch (atom.kind) {
    case Atom::Kind::kFloorDiv:
      return IndexOperation(natural ? Op::kDiv : Op::kFloorDiv, a, b);
    case Atom::Kind::kMod:
      return IndexOperation(natural ? Op::kRem : Op::kFloorMod, a, b);
    case Atom::Kind::kMin:
      return IndexOperation(Op::kMin, a, b);
    case Atom::Kind::kMax:
      return IndexOperation(Op::kMax, a, b);
    default:
      return Fail("a kernel cannot take the logarithm of a counter");
  }
}

ValueIndex Draft::EmitDim(const Dim& dim, ValueIndex data) {
  if (!dim.HasCounters()) {
    const ValueIndex size =
        dim.is_constant()
            ? Share({.op = Op::kConstant, .type = Type::kIndex, .immediate = dim.constant()})
            : EmitParameter({dim});
    return data == kNoValue ? size : IndexOperation(Op::kAdd, data, size);
  }
  const auto [entry, is_new] = dims_.try_emplace(dim, kNoValue);
  if (is_new) emitted_indices_.push_back(dim);
  if (data != kNoValue) return EmitSum(dim, data);
  if (entry->second != kNoValue && IsVisible(entry->second)) return entry->second;
  const ValueIndex value = EmitSum(dim, kNoValue);
  return dims_[dim] = value;
}

ValueIndex Draft::EmitSum(const Dim& dim, ValueIndex data) {
  absl::InlinedVector<ValueIndex, 8> summands;
  if (data != kNoValue) summands.push_back(data);
  for (const Product& product : GroupByCounters(dim)) {
    ValueIndex value = product.atoms.empty() || product.coefficient != Dim(1)
                           ? EmitDim(product.coefficient)
                           : kNoValue;
    for (const Atom* atom : product.atoms) {
      const ValueIndex factor = EmitAtom(*atom);
      value = value == kNoValue ? factor : IndexOperation(Op::kMul, factor, value);
    }
    summands.push_back(value);
  }
  // From the slowest to change to the fastest, so that the partial sums leave the inner loops.
  std::ranges::sort(summands, {}, [&](ValueIndex value) {
    return std::tuple(DepthOf(value), values_[value].last_counter, value);
  });
  ValueIndex sum = summands[0];
  for (size_t k = 1; k < summands.size(); ++k) sum = IndexOperation(Op::kAdd, summands[k], sum);
  return sum;
}

StatusOr<BuiltKernel> Draft::Finish(Kernel kernel) const {
  if (!mistake_.empty()) return Internal("mistake in a kernel: ", mistake_);
  if (current() != 0) return Internal("mistake in a kernel: it is finished inside an if or a loop");
  kernel.grid_rank = static_cast<int>(grid_.size());
  kernel.instructions.reserve(blocks_[0].code.size());
  std::vector<ValueIndex> position(values_.size(), kNoValue);
  for (ValueIndex value : blocks_[0].code) {
    position[value] = static_cast<ValueIndex>(kernel.instructions.size());
    Instruction& in = kernel.instructions.emplace_back(values_[value].instruction);
    for (ValueIndex& operand : in.operands) {
      if (operand != kNoValue) operand = position[operand];
    }
    // A larger index can only be a bound, such as Highest, and the largest of this width serves.
    if (in.op == Op::kConstant && in.type == Type::kIndex && kernel.index_bits == 32) {
      using Limits = std::numeric_limits<int32_t>;
      in.immediate = std::clamp<int64_t>(in.immediate, Limits::min(), Limits::max());
    }
  }
  std::vector<Parameter> parameters;
  for (int number : Prune(kernel)) parameters.push_back(parameters_[number]);
  if (kernel.workgroup_size != 0) TidyWorkgroup(kernel);
  if (const Status status = Verify(kernel); !status.ok())
    return Internal("mistake in a kernel: ", status.message());
  return BuiltKernel{std::move(kernel), std::move(parameters)};
}

}  // namespace ferrite::kernel
