// Sets an array of chunks to zero: scratch memory that the next launch counts in, or waits on.
#include "common/arguments.cuh"

struct Geometry {
  u64 chunks;
};

extern "C" __global__ void __launch_bounds__(THREADS)
    clear(const __grid_constant__ Arguments<Geometry> arguments) {
  u64 chunk = u64(blockIdx.x) * blockDim.x + threadIdx.x;
  let_next_start();
  wait_for_previous_grid();
  if (chunk < arguments.geometry.chunks) {
    item_at<Chunk>(arguments.call.address<X>() + chunk * sizeof(Chunk)) = {};
  }
}
