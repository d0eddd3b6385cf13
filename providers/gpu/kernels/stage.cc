#include "providers/gpu/kernels/stage.h"

#include <algorithm>

namespace ferrite::gpu {
namespace {

constexpr int kPatch = 32;
constexpr int kPatchColumns = 8;

}  // namespace

GridCell::GridCell(const Dim& cell, int down, int across) : row{0, down}, column{0, across} {
  const int width = std::min(across, kPatchColumns);
  const Shape at = Unflatten(
      cell, {DivideUp(down * width, kPatch), across / width, kPatch / width / 2, width / 2, 2, 2});
  row.number = at[0] * (kPatch / width) + at[2] * 2 + at[4];
  column.number = at[1] * width + at[3] * 2 + at[5];
}

Dim SharedTile::Line(const Share& share, const Dim& i) const {
  if (along_lines) return share.number + i * share.count;
  return (share.number + i / 4 * share.count) * 4 + i % 4;
}

Values SharedTile::Read(DispatchWriter& out, const Share& share, const Dim& k) const {
  const int count = lines / share.count;
  const Expr base = Base(At(Line(share, 0), k));
  Values block(static_cast<size_t>(count) * 4);
  for (int at = 0; at < count * 4; ++at) {
    const int i = along_lines ? at / 4 : at % count;
    const int j = along_lines ? at % 4 : at / count;
    block[i * 4 + j] = out.Load(buffer, base + (At(Line({0, share.count}, i), j) - start));
  }
  return block;
}

Stage::Stage(DispatchWriter& out, const Factor& factor, const SharedTile& tile, int invocations)
    : out_(out), factor_(factor), reader_(out, factor_), tile_(tile) {
  // Neighbouring invocations take neighbouring pieces of memory.
  int run = factor.quads ? 4 : 1;
  if (factor.codes) run = std::min(factor.codes->per_word, tile.depth);
  (factor.along_lines ? piece_depth_ : piece_lines_) = run;
  const int across = (factor.along_lines ? tile.depth : tile.lines) / run;
  const int count = tile.lines * tile.depth / run;
  for (int first = 0; first < count; first += invocations) {
    const Dim number = out.Local() + first;
    const Dim near = number % across * run;
    const Dim far = number / across;
    pieces_.push_back(
        {factor.along_lines ? far : near, factor.along_lines ? near : far, Expr(number) < count});
  }
}

Values Stage::Fetch(const Dim& matrix, const Dim& line, const Dim& k) const {
  Values fetched;
  for (const Piece& piece : pieces_) {
    const auto load = [&] {
      return reader_.Block(matrix, line + piece.line, piece_lines_, k + piece.k, piece_depth_);
    };
    fetched = Concatenated(fetched, out_.ChooseAll(piece.exists, load, [&] {
      return Zeros(piece_lines_ * piece_depth_);
    }));
  }
  return fetched;
}

std::span<const Expr> Stage::Fill(std::span<const Expr> fetched) const {
  const int run = piece_lines_ * piece_depth_;
  const int step = factor_.along_lines == tile_.along_lines ? 1 : tile_.Stride();
  for (const Piece& piece : pieces_) {
    out_.If(piece.exists, [&] {
      const Expr first = Base(tile_.At(piece.line, piece.k));
      for (int i = 0; i < run; ++i) out_.Store(tile_.buffer, first + i * step, fetched[i]);
    });
    fetched = fetched.subspan(run);
  }
  return fetched;
}

Values ForEachStagedPair(DispatchWriter& out, const Stage& first, const Stage& second,
                         const Dim& steps, const std::function<Values(const Dim&)>& fetch,
                         const Values& initial,
                         const std::function<Values(const Dim&, const Values&)>& use) {
  const Values early = fetch(0);
  const Values last =
      out.Fold(steps, Concatenated(early, initial), [&](const Expr& step, const Values& state) {
        const std::span<const Expr> rest = second.Fill(first.Fill(state));
        out.Barrier();
        const Dim following = *step.AsDim() + 1;
        const Values next = out.ChooseAll(
            Expr(following) < steps, [&] { return fetch(following); },
            [&] { return Values(state.begin(), state.begin() + std::ssize(early)); });
        const Values used = use(*step.AsDim(), {rest.begin(), rest.end()});
        out.Barrier();
        return Concatenated(next, used);
      });
  return {last.begin() + std::ssize(early), last.end()};
}

Values MultiplyShares(DispatchWriter& out, const SharedTile& left, const SharedTile& right,
                      const GridCell& cell, const Dim& first, int depth, const Values& sums) {
  return out.Fold(depth / 4, sums, [&](const Expr& quad, const Values& state) {
    const Dim k = first + *quad.AsDim() * 4;
    const Values rows = left.Read(out, cell.row, k);
    return Accumulate(state, rows, right.Read(out, cell.column, k), 4);
  });
}

Values Concatenated(Values first, std::span<const Expr> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace ferrite::gpu
