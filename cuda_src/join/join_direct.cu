// Copies up to PIECES views, of any layout, to their places in one target, in one launch and pass.
//
// Each piece has blocks of its own, whose neighbouring threads take neighbouring items of the
// target. The pieces are the arrays from FIRST_PIECE on, and have the type and alignment of X. None
// overlaps the target.
#include "common/arguments.cuh"

struct Piece {
  Count first_block;
  u64 count;
  i64 start;  // in the target
  Axis<2> axes[RANK];
};

struct Geometry {
  Piece pieces[PIECES];  // those not in use have no blocks
};

extern "C" __global__ void __launch_bounds__(THREADS)
    join_direct(const __grid_constant__ Arguments<Geometry> arguments) {
  const auto& [call, geometry] = arguments;
  int number = 0;
#pragma unroll
  for (int width = PIECES; width > 1; width -= width / 2) {
    if (geometry.pieces[number + width / 2].first_block <= int(blockIdx.x)) number += width / 2;
  }
  const Piece& piece = geometry.pieces[number];
  const char* source = call.global_address(FIRST_PIECE + number);
  char* target = call.address<OUT>() + piece.start;
  Index first = Index(blockIdx.x - piece.first_block) * (THREADS * ITEMS) + threadIdx.x;
  Index count = piece.count;

  let_next_start();
  wait_for_previous_grid();
  TypeOf<X> values[ITEMS];
  Offset offsets[ITEMS][2] = {};
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    advance(offsets[i], piece.axes, RANK, min(first + i * THREADS, count - 1));
    values[i] = load<X>(source + offsets[i][X]);
  }
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    if (first + i * THREADS < count) {
      store<OUT>(target + offsets[i][OUT], cast<TypeOf<OUT>>(values[i]));
    }
  }
}
