#pragma once

#include <functional>
#include <span>
#include <vector>

#include "providers/gpu/kernels/factor.h"

// Tiles of matrices in workgroup memory: how they get there, and how invocations share them out.
namespace ferrite::gpu {

// One invocation among the `count` that divide a tile's lines between them.
struct Share {
  Dim number;
  int count;
};

// Places invocation `cell` in a grid of `down` by `across`. A run of 32 covers a compact patch,
// in 2 by 2 squares, so that workgroup memory serves each quad to many at once.
struct GridCell {
  GridCell(const Dim& cell, int down, int across);

  Share row;
  Share column;
};

// Where a tile lies in a workgroup buffer. Its depth, or else its lines, are contiguous.
struct SharedTile {
  int Runs() const { return along_lines ? lines : depth; }
  int Stride() const { return (along_lines ? depth : lines) + padding; }
  int Elements() const { return Runs() * Stride(); }
  Dim At(const Dim& line, const Dim& k) const {
    return (along_lines ? line * Stride() + k : k * Stride() + line) + start;
  }

  // Line `i` of a share. Neighbouring shares take neighbouring lines, or quads of lines.
  Dim Line(const Share& share, const Dim& i) const;
  // Elements k to k + 3 of a share's lines, line by line.
  Values Read(DispatchWriter& out, const Share& share, const Dim& k) const;

  int lines;
  int depth;
  bool along_lines;
  int padding = 4;  // Puts neighbouring runs in different banks of memory.
  int buffer = -1;
  int start = 0;
};

// Copies tiles of a factor into workgroup memory, by way of registers.
class Stage {
 public:
  Stage(DispatchWriter& out, const Factor& factor, const SharedTile& tile, int invocations);

  int Count() const { return static_cast<int>(pieces_.size()) * piece_lines_ * piece_depth_; }
  // This invocation's part of the tile that starts at `line` and `k`.
  Values Fetch(const Dim& matrix, const Dim& line, const Dim& k) const;
  // Stores that part from the front of `fetched`, and returns the rest.
  std::span<const Expr> Fill(std::span<const Expr> fetched) const;

 private:
  struct Piece {
    Dim line;
    Dim k;
    Expr exists;
  };

  DispatchWriter& out_;
  Factor factor_;
  FactorReader reader_;
  SharedTile tile_;
  int piece_lines_ = 1;
  int piece_depth_ = 1;
  std::vector<Piece> pieces_;
};

// Folds `use` over pairs of tiles, while the next pair is on its way into registers. `fetch` gives
// the first stage's part of a step, followed by the second's.
Values ForEachStagedPair(DispatchWriter& out, const Stage& first, const Stage& second,
                         const Dim& steps, const std::function<Values(const Dim& step)>& fetch,
                         const Values& initial,
                         const std::function<Values(const Dim& step, const Values& state)>& use);

// Adds the products of two shares' lines, over `depth` terms from `first`, to `sums`.
Values MultiplyShares(DispatchWriter& out, const SharedTile& left, const SharedTile& right,
                      const GridCell& cell, const Dim& first, int depth, const Values& sums);

Values Concatenated(Values first, std::span<const Expr> second);

}  // namespace ferrite::gpu
