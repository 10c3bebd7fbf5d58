// Joins narrow pieces side by side, such as planes into pixels, so that whole sectors are stored.
//
// The target is rows, and each piece has a few of their columns. A block stages some rows of every
// piece, interleaves them in shared memory, and stores them: one pass over global memory. The
// pieces are the arrays from FIRST_PIECE on. Their rows lie close together, and none overlaps the
// target.
#include "common/staging.cuh"

using Item = TypeOf<X>;

struct Piece {
  Divider width;  // in items; the rest is in bytes
  Count pitch, column, shared;
};

struct Geometry {
  i64 rows, start, pitch;  // of the target
  Count tile_rows, row_bytes, shared, group_shift, piece_count;
  Piece pieces[PIECES];
};

extern "C" __global__ void __launch_bounds__(THREADS)
    join_tiled(const __grid_constant__ Arguments<Geometry> arguments) {
  const Call& call = arguments.call;
  const Geometry& geometry = arguments.geometry;
  i64 first_row = i64(blockIdx.x) * geometry.tile_rows;
  int rows = min(geometry.rows - first_row, i64(geometry.tile_rows));
  char* tile = shared_memory() + geometry.shared;

  auto run_of = [&](int number) {
    const Piece& piece = geometry.pieces[number];
    char* global = call.global_address(FIRST_PIECE + number) + first_row * piece.pitch;
    return Run{global, shared_memory() + piece.shared + residue(global, CHUNK)};
  };

  let_next_start();
#pragma unroll 1
  for (int number = 0; number < geometry.piece_count; ++number) {
    const Piece& piece = geometry.pieces[number];
    int bytes = (rows - 1) * piece.pitch + piece.width.divisor * sizeof(Item);
    Runs<false> runs = {1, bytes, WHOLE_BLOCK};
    load_runs<true>(runs, call.bounds(FIRST_PIECE + number), [&](int) { return run_of(number); });
  }
  wait_for_copies();
  __syncthreads();

#pragma unroll 1
  for (int number = 0; number < geometry.piece_count; ++number) {
    const Piece& piece = geometry.pieces[number];
    // A thread keeps its column, unless the piece is wider than the block.
    int width = piece.width.divisor, row_step = max(piece.width.divide(u32(THREADS)).quotient, 1u);
    Division<u32> own = piece.width.divide(threadIdx.x);
    if (own.quotient >= row_step) continue;
    const char* from = run_of(number).shared;
#pragma unroll 1
    for (int at = own.remainder * sizeof(Item); at < width * sizeof(Item);
         at += THREADS * sizeof(Item)) {
#pragma unroll 4
      for (int row = own.quotient; row < rows; row += row_step) {
        item_at<Item>(tile + row * geometry.row_bytes + piece.column + at) =
            item_at<Item>(from + row * piece.pitch + at);
      }
    }
  }
  __syncthreads();

  char* target = call.address<OUT>() + geometry.start + first_row * geometry.pitch;
  bool dense = geometry.pitch == geometry.row_bytes;
  Runs<false> runs = {dense ? 1 : rows, geometry.row_bytes * (dense ? rows : 1),
                      geometry.group_shift};
  bool shifted = !dense || residue(target, CHUNK);
  store_runs<Item>(runs, {false, false, true}, shifted, [&](int row) {
    return Run{target + row * geometry.pitch, tile + row * geometry.row_bytes};
  });
}
