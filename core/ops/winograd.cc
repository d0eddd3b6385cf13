// The parts of a convolution by Winograd's method, around a MatMul of [group, point, tile, depth]
// by [group, point, depth, output]. The depth runs over the pieces of the filter and then the
// channels. Each operator has the explicit attributes of the Conv, and `tiles`:
// kernel::Winograd::tile for each spatial axis.

#include "core/kernel/winograd.h"

#include <algorithm>

#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/window.h"

namespace ferrite::ops {
namespace {

using kernel::Winograd;

struct WinogradBox {
  explicit WinogradBox(const OpContext& op)
      : groups(op.attributes().Int("group", 1)), kernel(op.attributes().Ints("kernel_shape")) {
    for (const int64_t tile : op.attributes().Ints("tiles")) {
      const Winograd& axis = axes.emplace_back(Winograd{static_cast<int>(tile)});
      pieces.emplace_back(axis.PiecesOf(kernel[pieces.size()]));
    }
  }

  Shape Extents(int (Winograd::*size)() const) const {
    Shape extents;
    for (const Winograd& axis : axes) extents.emplace_back((axis.*size)());
    return extents;
  }
  Dim points() const { return ElementCount(Extents(&Winograd::points)); }

  // Visits the positions of a box in row-major order, with their numbers.
  static void ForEach(const Shape& extents,
                      const std::function<void(int64_t, const std::vector<Expr>&)>& visit) {
    for (int64_t k = 0; k < ElementCount(extents).constant(); ++k)
      visit(k, Unflatten(Dim(k), extents));
  }

  int64_t groups;
  std::vector<int64_t> kernel;
  std::vector<Winograd> axes;
  Shape pieces;
};

// The results of a tile lie a dilation apart, so that many tiles interleave.
struct WinogradTiles : WinogradBox {
  static StatusOr<WinogradTiles> Of(const OpContext& op, const Shape& input) {
    WinogradTiles tiles{WinogradBox(op), {}, {input[0]}};
    FERRITE_ASSIGN(tiles.window, SlidingWindow(op, tiles.kernel, input));
    for (size_t k = 0; k < tiles.axes.size(); ++k) {
      tiles.grid.push_back(CeilDiv(tiles.window[k].output, tiles.axes[k].tile * tiles.Spacing(k)) *
                           tiles.Spacing(k));
    }
    return tiles;
  }

  int64_t Spacing(size_t k) const { return axes[k].tile == 1 ? 1 : window[k].dilation; }
  // Where tile number `tile` has its result number `place`.
  Expr Result(size_t k, const Expr& tile, const Expr& place) const {
    return (tile / Spacing(k) * axes[k].tile + place) * Spacing(k) + tile % Spacing(k);
  }
  Expr Number(const Index& i) const { return Flatten(std::span(i).first(grid.size()), grid); }

  Window window;
  Shape grid;  // The batch, and the tiles along each axis.
};

Status LowerWinogradInput(Lowering& op) {
  const Operand x = op.Input(0);
  FERRITE_ASSIGN(const WinogradTiles t, WinogradTiles::Of(op, x.shape()));
  const Dim channels = x.size(1) / t.groups;
  const Operand v = op.Scratch(WorkingType(x.dtype()), {t.groups, t.points(), ElementCount(t.grid),
                                                        ElementCount(t.pieces) * channels});
  Shape grid = t.grid;
  grid.insert(grid.end(), {t.groups, ElementCount(t.pieces), channels});
  op.Launch(grid, [=](const Index& i) {
    const Expr &group = i.end()[-3], &piece = i.end()[-2], &channel = i.back();
    const std::vector<Expr> pieces = Unflatten(piece, t.pieces);
    Winograd::Values pixels;
    t.ForEach(t.Extents(&Winograd::points), [&](int64_t, const std::vector<Expr>& point) {
      Index at = i.At({i[0], group * channels + channel});
      Expr inside = true;
      for (size_t k = 0; k < point.size(); ++k) {
        const WindowAxis& axis = t.window[k];
        const Expr position =
            axis.Position(t.Result(k, i[k + 1], 0), pieces[k] * t.axes[k].taps() + point[k]);
        inside = inside && position >= 0 && position < axis.input;
        at.push_back(Clamp(position, 0, axis.input - 1));
      }
      pixels.push_back(Select(inside, x[at], 0));
    });
    for (int64_t k = 0;
         const Expr& value : Transformed(pixels, t.axes, &Winograd::points, &Winograd::Input)) {
      v.Store(i.At({group, Dim(k++), t.Number(i), piece * channels + channel}), value);
    }
  });
  return op.SetOutput(0, v);
}

Status LowerWinogradFilter(Lowering& op) {
  const Operand w = op.Input(0);
  const WinogradBox box(op);
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_TRY(RequireRank(op, 0, static_cast<int>(box.axes.size()) + 2));
  if (!op.shapes().Equal(SubShape(w.shape(), 2, w.rank()),
                         Shape(box.kernel.begin(), box.kernel.end()))) {
    return Invalid("weights of shape ", op.shapes().Describe(w.shape()),
                   " do not fit the Winograd packing");
  }
  const Dim outputs = w.size(0) / box.groups;
  const Operand u =
      op.Scratch(WorkingType(w.dtype()),
                 {box.groups, box.points(), ElementCount(box.pieces) * w.size(1), outputs});
  op.Launch({box.groups, ElementCount(box.pieces), w.size(1), outputs}, [=](const Index& i) {
    const std::vector<Expr> pieces = Unflatten(i[1], box.pieces);
    Winograd::Values taps;
    box.ForEach(box.Extents(&Winograd::taps), [&](int64_t, const std::vector<Expr>& tap) {
      Index at = i.At({i[0] * outputs + i[3], i[2]});
      Expr inside = true;
      for (size_t k = 0; k < tap.size(); ++k) {
        const Expr position = pieces[k] * box.axes[k].taps() + tap[k];
        inside = inside && position < box.kernel[k];
        at.push_back(Min(position, box.kernel[k] - 1));
      }
      taps.push_back(Select(inside, w[at], 0));
    });
    for (int64_t k = 0;
         const Expr& value : Transformed(taps, box.axes, &Winograd::taps, &Winograd::Filter)) {
      u.Store(i.At({i[0], Dim(k++), i[1] * w.size(1) + i[2], i[3]}), value);
    }
  });
  return op.SetOutput(0, u);
}

// Undoes WinogradFilter, for one group and one piece.
Status LowerWinogradUnfilter(Lowering& op) {
  const Operand u = op.Input(0);
  const WinogradBox box(op);
  Shape shape = box.Extents(&Winograd::taps);
  shape.insert(shape.begin(), {u.size(3), u.size(2)});
  const Operand w = op.Scratch(u.dtype(), shape);
  op.Launch({u.size(2), u.size(3)}, [=](const Index& i) {
    Winograd::Values points;
    for (int64_t k = 0; k < box.points().constant(); ++k)
      points.push_back(u[i.At({0, Dim(k), i[0], i[1]})]);
    const Winograd::Values taps =
        Transformed(points, box.axes, &Winograd::points, &Winograd::Unfilter);
    box.ForEach(box.Extents(&Winograd::taps), [&](int64_t k, std::vector<Expr> at) {
      at.insert(at.begin(), {i[1], i[0]});
      w.Store(i.At(at), taps[k]);
    });
  });
  return op.SetOutput(0, w);
}

// `input_shape` and `dtype` are those of the Conv's input. The result is channels-last.
Status LowerWinogradOutput(Lowering& op) {
  const Operand m = op.Input(0);
  const Shape input = *op.attributes().Find<Shape>("input_shape");
  FERRITE_ASSIGN(const WinogradTiles t, WinogradTiles::Of(op, input));
  Shape shape = OutputShape(t.window, input[0], m.size(3) * t.groups);
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  const Operand y = op.Scratch(static_cast<DType>(op.attributes().Int("dtype")), shape);
  Shape grid = t.grid;
  grid.insert(grid.end(), {t.groups, m.size(3)});
  op.Launch(grid, [=](const Index& i) {
    const Expr &group = i.end()[-2], &channel = i.back();
    Winograd::Values sums;
    for (int64_t k = 0; k < t.points().constant(); ++k)
      sums.push_back(m[i.At({group, Dim(k), t.Number(i), channel})]);
    const Winograd::Values results =
        Transformed(sums, t.axes, &Winograd::points, &Winograd::Output);
    Shape extents;
    for (const Winograd& axis : t.axes) extents.emplace_back(axis.tile);
    t.ForEach(extents, [&](int64_t number, const std::vector<Expr>& place) {
      Index at = i.At({i[0]});
      Expr inside = true;
      for (size_t k = 0; k < place.size(); ++k) {
        at.push_back(t.Result(k, i[k + 1], place[k]));
        inside = inside && at.back() < t.window[k].output;
      }
      at.push_back(group * m.size(3) + channel);
      i.body().If(inside, [&] { y.Store(at, results[number]); });
    });
  });
  std::vector<int> order = AxisRange(0, y.rank());
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return op.SetOutput(0, y.Transposed(order));
}

// A ConvTranspose is a Conv whose outputs are the phases of its stride. This gives that Conv's
// filter, [phase * output, input, ...] in each group. Its tap `t` meets the input pixel `lowest +
// t` from the result's own, and it has `reach` taps.
Status LowerPhaseFilter(Lowering& op) {
  const Operand w = op.Input(0);
  const Attributes given = op.attributes();
  const std::vector<int64_t> strides = given.Ints("strides"), reach = given.Ints("reach");
  const int64_t groups = given.Int("group", 1);
  Shape outputs = {groups};
  outputs.insert(outputs.end(), strides.begin(), strides.end());
  outputs.push_back(w.size(1));
  Shape shape = {ElementCount(outputs), w.size(0) / groups};
  shape.insert(shape.end(), reach.begin(), reach.end());
  return op.Define(0, w.dtype(), shape, [=](const Index& i) {
    const std::vector<Expr> output = Unflatten(i[0], outputs);
    Index at = i.At({output[0] * shape[1] + i[1], output.back()});
    Expr exists = true;
    for (size_t k = 0; k < reach.size(); ++k) {
      const int64_t dilation = given.Ints("dilations")[k];
      const Expr distance =
          output[k + 1] + given.Ints("pads")[k] - (i[k + 2] + given.Ints("lowest")[k]) * strides[k];
      const Dim& taps = w.size(static_cast<int>(k) + 2);
      exists = exists && distance % dilation == 0 && distance >= 0 && distance / dilation < taps;
      at.push_back(Clamp(distance / dilation, 0, taps - 1));
    }
    return Select(exists, w[at], 0);
  });
}

// Turns that Conv's result into the ConvTranspose's, which has the `shape`.
Status LowerInterleavePhases(Lowering& op) {
  const Operand phases = op.Input(0);
  const Shape shape = *op.attributes().Find<Shape>("shape");
  const std::vector<int64_t> strides = op.attributes().Ints("strides");
  const Dim outputs = shape[1] / op.attributes().Int("group", 1);
  return op.Define(0, phases.dtype(), shape, [=](const Index& i) {
    Index at = i.With(1, i[1] / outputs);
    for (size_t k = 0; k < strides.size(); ++k) {
      at[1] = at[1] * strides[k] + i[k + 2] % strides[k];
      at[k + 2] = i[k + 2] / strides[k];
    }
    at[1] = at[1] * outputs + i[1] % outputs;
    return phases[at];
  });
}

constexpr Operator kWinogradOperators[] = {
    {"ferrite.InterleavePhases", LowerInterleavePhases},
    {"ferrite.PhaseFilter", LowerPhaseFilter},
    {"ferrite.WinogradFilter", LowerWinogradFilter},
    {"ferrite.WinogradInput", LowerWinogradInput},
    {"ferrite.WinogradOutput", LowerWinogradOutput},
    {"ferrite.WinogradUnfilter", LowerWinogradUnfilter},
};

}  // namespace

std::span<const Operator> WinogradOperators() { return kWinogradOperators; }

}  // namespace ferrite::ops
