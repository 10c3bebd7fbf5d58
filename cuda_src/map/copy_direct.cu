// Maps any views to another, straight from global memory to global memory, in one pass.
//
// Neighbouring threads take neighbouring packs: PACK items that follow each other in the target.
// Each thread has ITEMS packs of every operand in flight. That reaches the memory's speed when
// items or packs are wide and all sides share their fastest axis, and suits a target of short runs;
// it is right for every layout. The target may be exactly an input, and must overlap no other.
#include "map/operands.cuh"

struct Geometry {
  u64 count;
  Axis<ARRAYS> axes[RANK];
};

// Each pack of a WHOLE array is an aligned run, and each of a REPEATED one a single item.
template <int ARRAY, int COUNT>
struct alignas(among<ARRAY, WHOLE> ? COUNT * sizeof(TypeOf<ARRAY>) : alignof(TypeOf<ARRAY>)) Pack {
  TypeOf<ARRAY> items[COUNT];
};

template <int COUNT>
struct Offsets {
  Offset of[COUNT][ARRAYS] = {};

  // The compiler drops the items and arrays that are not asked for.
  DEVICE void find(const Geometry& geometry, Index first) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) advance(of[i], geometry.axes, RANK, first + i);
#pragma unroll
    for (int array = 0; array < ARRAYS; ++array) {
      if (FLAT >> array & 1) of[0][array] = Offset(first * u64(geometry.axes[0].stride[array]));
    }
  }
};

// A pack of each input from ARRAY on.
template <int COUNT, int ARRAY = X, bool ANY = (ARRAY < ARRAYS)>
struct Inputs {
  DEVICE void read(const Call&, const Offsets<COUNT>&) {}
};

template <int COUNT, int ARRAY>
struct Inputs<COUNT, ARRAY, true> : Inputs<COUNT, ARRAY == X ? 2 : ARRAY + 1> {
  Pack<ARRAY, COUNT> pack;

  DEVICE void read(const Call& call, const Offsets<COUNT>& offsets) {
    const char* start = call.address<ARRAY>();
    if constexpr (COUNT > 1 && among<ARRAY, WHOLE>) {
      pack = load_aligned<Pack<ARRAY, COUNT>>(start + offsets.of[0][ARRAY]);
    } else {
#pragma unroll
      for (int i = 0; i < COUNT; ++i) {
        pack.items[i] = load<ARRAY>(start + offsets.of[among<ARRAY, REPEATED> ? 0 : i][ARRAY]);
      }
    }
    Inputs<COUNT, ARRAY == X ? 2 : ARRAY + 1>::read(call, offsets);
  }
};

template <int COUNT>
struct Item {
  const Inputs<COUNT>& inputs;
  int place;

  template <int ARRAY, class T>
  DEVICE T get() const {
    return cast<T>(static_cast<const Inputs<COUNT, ARRAY>&>(inputs).pack.items[place]);
  }
};

template <int COUNT>
DEVICE void write(char* address, const Inputs<COUNT>& inputs) {
  Pack<OUT, COUNT> pack;
#pragma unroll
  for (int i = 0; i < COUNT; ++i) pack.items[i] = result_of(Item<COUNT>{inputs, i});
  if constexpr (COUNT > 1) {
    store_aligned(address, pack);
  } else {
    store<OUT>(address, pack.items[0]);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    copy_direct(const __grid_constant__ Arguments<Geometry> arguments) {
  const auto& [call, geometry] = arguments;
  Index first = Index(blockIdx.x) * (THREADS * ITEMS) + threadIdx.x;
  Index count = geometry.count, packs = count / PACK;

  let_next_start();
  wait_for_previous_grid();
  Inputs<PACK> inputs[ITEMS];
  Offsets<PACK> offsets[ITEMS];
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    // Past the end a thread loads the last pack again, which keeps the loads free of branches.
    offsets[i].find(geometry, min(first + i * THREADS, packs - 1) * PACK);
    inputs[i].read(call, offsets[i]);
    // A store to part of a sector is far cheaper if the sector is already in the L2 cache.
    if (PREFETCHES) prefetch(call.address<OUT>() + offsets[i].of[0][OUT]);
  }
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    if (first + i * THREADS < packs) write(call.address<OUT>() + offsets[i].of[0][OUT], inputs[i]);
  }

  if (PACK > 1 && first < count % PACK) {
    Inputs<1> last;
    Offsets<1> place;
    place.find(geometry, packs * PACK + first);
    last.read(call, place);
    write(call.address<OUT>() + place.of[0][OUT], last);
  }
}
