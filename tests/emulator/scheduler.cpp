// Runs a launch on the CPU: one cluster at a time, one fiber for each thread.
//
// The schedule is as unkind as CUDA allows. A warp runs ahead until it meets a barrier, a block
// until it meets the cluster's, and the order changes from cluster to cluster. It depends only on
// the launch, so a failure repeats. Not re-entrant: the caller holds a lock.
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <vector>

#include "intrinsics.h"

Dimension threadIdx, blockIdx, blockDim, gridDim;
char* block_shared_memory;

struct Allocation {
  const char *begin, *end;
};

// Mirrored in launching.py.
struct Launch {
  void (*kernel)(const void* parameter);
  const void* parameter;
  const Allocation* allocations;  // those that the parameter points into
  unsigned allocation_count, blocks, threads, cluster, shared_bytes;
  unsigned failed_block, failed_thread;
  const void* failed_instruction;
};

namespace {

constexpr int WARP = 32, MAX_THREADS = 1024, MAX_CLUSTER = 16, CHUNK = 16;
constexpr int STACK_BYTES = 128 << 10, SHARED_REGION_BYTES = 256 << 10, GUARD_BYTES = 1 << 20;
constexpr int MARGIN = 1024;
constexpr char POISON = char(0xff);  // NaN in every floating-point type
constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};

enum State { READY, AT_SHUFFLE, AT_BARRIER, AT_CLUSTER_BARRIER, EXITED };

struct Copy {
  char* shared;
  const char* global;
};

struct Context {
  void* words[5];  // for __builtin_setjmp, which is far faster than swapcontext
};

struct Fiber {
  Context context, start;
  State state;
  unsigned offered, received, partner;
  unsigned cluster_arrivals, cluster_waits;
  std::vector<Copy> copies;
  bool created, has_waited;
};

struct Block {
  Fiber fibers[MAX_THREADS];
  unsigned number, exited;
  char *region, *shared;
};

// A permutation of 0 .. count - 1: forward, backward, or in steps of a large prime.
struct Order {
  unsigned count, first, step;

  Order(unsigned count, unsigned seed) : count(count) {
    first = seed % 3 == 0 ? 0 : seed % 3 == 1 ? count - 1 : seed / 3 % count;
    step = seed % 3 == 0 ? 1 : seed % 3 == 1 ? count - 1 : 2147483659u % count;
  }
  unsigned operator[](unsigned i) const { return (first + uint64_t(i) * step) % count; }
};

Launch* launch;
Block blocks[MAX_CLUSTER];
Block* block;
Fiber* fiber;
Context scheduler;
uint64_t cluster_arrivals;
sigjmp_buf on_failure;
const char* failure;

[[noreturn]] void fail(const char* reason, const void* instruction = nullptr) {
  failure = reason;
  launch->failed_block = blockIdx.x;
  launch->failed_thread = threadIdx.x;
  launch->failed_instruction = instruction;
  siglongjmp(on_failure, 1);
}

void on_signal(int signal, siginfo_t* info, void* context) {
  if (signal == SIGFPE) fail("integer division by zero", info->si_addr);
  if (signal == SIGILL || signal == SIGTRAP) {
    fail("undefined behaviour (misaligned access, signed overflow, shift or index)", info->si_addr);
  }
  const void* instruction = nullptr;
#ifdef __x86_64__
  instruction = (const void*)static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
#endif
  fail("access out of bounds", instruction);
}

char* map_between_guards(size_t bytes, size_t guard) {
  void* start = mmap(nullptr, bytes + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char* usable = static_cast<char*>(start) + guard;
  if (start == MAP_FAILED || mprotect(usable, bytes, PROT_READ | PROT_WRITE)) {
    fail("the emulator is out of memory");
  }
  return usable;
}

// Fibers

[[gnu::noipa]] void jump(Context& to) { __builtin_longjmp(to.words, 1); }

[[gnu::noipa]] void switch_context(Context& from, Context& to) {
  if (!__builtin_setjmp(from.words)) jump(to);
}

void pause_as(State state) {
  fiber->state = state;
  switch_context(fiber->context, scheduler);
}

[[gnu::noipa]] void run_thread() {
  launch->kernel(launch->parameter);
  if (!fiber->copies.empty()) fail("thread exited without wait_for_copies");
  if (!fiber->has_waited) fail("thread exited without wait_for_previous_grid");
  ++block->exited;
  pause_as(EXITED);
}

// This frame is never left, so each new thread starts by jumping back into it.
void fiber_main() {
  if (!__builtin_setjmp(fiber->start.words)) jump(scheduler);
  run_thread();
  __builtin_trap();
}

[[gnu::noipa]] void create_fiber(unsigned thread) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = map_between_guards(STACK_BYTES, 0);
  // Staggered, or the tops of all stacks would compete for the same cache sets.
  context.uc_stack.ss_size = STACK_BYTES - thread % 128 * 320;
  makecontext(&context, fiber_main, 0);
  fiber->created = true;
  if (!__builtin_setjmp(scheduler.words)) setcontext(&context);
}

// Shared memory

bool is_poison(const char* begin, const char* end) {
  return begin >= end || (*begin == POISON && !memcmp(begin, begin + 1, end - begin - 1));
}

bool is_shared(const void* address, int bytes) {
  const char* begin = static_cast<const char*>(address);
  return begin >= block->shared && begin + bytes <= block->shared + launch->shared_bytes;
}

char* margin_begin() { return max(block->shared - MARGIN - block->region, 0) + block->region; }
char* margin_end() {
  long end = block->shared + launch->shared_bytes + MARGIN - block->region;
  return block->region + min(end, SHARED_REGION_BYTES);
}

// Only one end can touch a guard page, so blocks take turns; the other has a poisoned margin.
void place_shared_memory() {
  if (!block->region) block->region = map_between_guards(SHARED_REGION_BYTES, GUARD_BYTES);
  int room = (SHARED_REGION_BYTES - launch->shared_bytes) & -CHUNK;
  block->shared = block->region + (block->number % 2 ? 0 : room);
  memset(margin_begin(), POISON, margin_end() - margin_begin());
}

void retire_shared_memory() {
  if (!is_poison(margin_begin(), block->shared) ||
      !is_poison(block->shared + launch->shared_bytes, margin_end())) {
    fail("write out of bounds of shared memory");
  }
  if (launch->cluster > 1) memset(block->shared, POISON, launch->shared_bytes);
}

// Scheduling

void start_block(unsigned number) {
  block->number = number;
  block->exited = 0;
  place_shared_memory();
  for (unsigned thread = 0; thread < launch->threads; ++thread) {
    fiber = &block->fibers[thread];
    if (!fiber->created) create_fiber(thread);
    fiber->context = fiber->start;
    fiber->state = READY;
    fiber->cluster_arrivals = fiber->cluster_waits = 0;
    fiber->copies.clear();
    fiber->has_waited = false;
  }
}

bool all_are(State state, const Fiber* fibers, unsigned count) {
  for (unsigned i = 0; i < count; ++i) {
    if (fibers[i].state != state) return false;
  }
  return true;
}

bool can_run(const Fiber& fiber) {
  if (fiber.state != AT_CLUSTER_BARRIER) return fiber.state == READY;
  return cluster_arrivals >= uint64_t(fiber.cluster_arrivals) * launch->cluster * launch->threads;
}

// Both run as far as they can, and return whether any thread moved.

bool run_warp(unsigned warp, bool backward) {
  Fiber* lanes = block->fibers + warp * WARP;
  unsigned count = min(WARP, launch->threads - warp * WARP);
  for (bool moved = false;;) {
    for (unsigned i = 0; i < count; ++i) {
      fiber = &lanes[backward ? count - 1 - i : i];
      if (!can_run(*fiber)) continue;
      threadIdx.x = fiber - block->fibers;
      switch_context(scheduler, fiber->context);
      moved = true;
    }
    if (!all_are(AT_SHUFFLE, lanes, count)) return moved;
    for (unsigned lane = 0; lane < count; ++lane) {
      if (lanes[lane].partner >= count) fail("shuffle from a lane that does not exist");
      lanes[lane].received = lanes[lanes[lane].partner].offered;
      lanes[lane].state = READY;
    }
  }
}

bool run_block(unsigned seed) {
  blockIdx.x = block->number;
  block_shared_memory = block->shared;
  for (bool moved = false;; seed += 3) {
    Order warps((launch->threads + WARP - 1) / WARP, seed);
    for (unsigned i = 0; i < warps.count; ++i) moved |= run_warp(warps[i], seed % 2);
    if (!all_are(AT_BARRIER, block->fibers, launch->threads)) return moved;
    for (unsigned thread = 0; thread < launch->threads; ++thread) {
      block->fibers[thread].state = READY;
    }
  }
}

void run_cluster(unsigned number, unsigned seed) {
  cluster_arrivals = 0;
  for (unsigned rank = 0; rank < launch->cluster; ++rank) {
    block = &blocks[rank];
    start_block(number * launch->cluster + rank);
  }
  Order ranks(launch->cluster, seed);
  for (unsigned left = launch->cluster; left > 0;) {
    bool moved = false;
    for (unsigned i = 0; i < ranks.count; ++i) {
      block = &blocks[ranks[i]];
      if (block->exited == launch->threads) continue;
      moved |= run_block(seed + ranks[i]);
      if (block->exited == launch->threads) {
        retire_shared_memory();
        --left;
      }
    }
    if (!moved) fail("deadlock: some threads wait at a barrier or shuffle that others never reach");
  }
}

void run_grid() {
  gridDim.x = launch->blocks;
  blockDim.x = launch->threads;
  unsigned seed = (launch->blocks + 31 * launch->threads + launch->shared_bytes) * 2654435761u >> 8;
  Order clusters(launch->blocks / launch->cluster, seed);
  for (unsigned i = 0; i < clusters.count; ++i) run_cluster(clusters[i], seed + i);
}

}  // namespace

void __syncthreads() { pause_as(AT_BARRIER); }

unsigned __shfl_xor_sync(unsigned lanes, unsigned value, int mask) {
  if (lanes != ~0u) fail("the emulator shuffles whole warps only", __builtin_return_address(0));
  fiber->offered = value;
  fiber->partner = threadIdx.x % WARP ^ mask;
  pause_as(AT_SHUFFLE);
  return fiber->received;
}

void wait_for_previous_grid() { fiber->has_waited = true; }

void copy_async(char* shared, const char* global) {
  const void* caller = __builtin_return_address(0);
  if (!fiber->has_waited) fail("copy_async before wait_for_previous_grid", caller);
  if ((uintptr_t(shared) | uintptr_t(global)) % CHUNK) fail("misaligned copy_async", caller);
  if (!is_shared(shared, CHUNK)) fail("copy_async out of bounds of shared memory", caller);
  for (unsigned i = 0; i < launch->allocation_count; ++i) {
    if (global >= launch->allocations[i].begin && global + CHUNK <= launch->allocations[i].end) {
      // The copy may land at any time, so neither the old bytes nor the new can be relied on.
      memset(shared, POISON, CHUNK);
      return fiber->copies.push_back({shared, global});
    }
  }
  fail("copy_async out of bounds of an allocation", caller);
}

void wait_for_copies() {
  for (Copy copy : fiber->copies) memcpy(copy.shared, copy.global, CHUNK);
  fiber->copies.clear();
}

void cluster_arrive() {
  if (fiber->cluster_arrivals++ != fiber->cluster_waits) {
    fail("cluster_arrive twice without cluster_wait", __builtin_return_address(0));
  }
  ++cluster_arrivals;
}

void cluster_wait() {
  if (++fiber->cluster_waits != fiber->cluster_arrivals) {
    fail("cluster_wait without cluster_arrive", __builtin_return_address(0));
  }
  pause_as(AT_CLUSTER_BARRIER);
}

const void* map_to_block(const void* shared, int rank) {
  const void* caller = __builtin_return_address(0);
  if (unsigned(rank) >= launch->cluster || !is_shared(shared, 1)) {
    fail("in_cluster_block out of bounds", caller);
  }
  if (blocks[rank].exited == launch->threads) fail("read from a block that has exited", caller);
  return blocks[rank].shared + (static_cast<const char*>(shared) - block->shared);
}

// Returns why the launch failed, or null.
extern "C" const char* emulate(Launch* request) {
  launch = request;
  failure = nullptr;
  struct sigaction action = {}, previous[NSIG];
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO;
  for (int signal : SIGNALS) sigaction(signal, &action, &previous[signal]);
  if (!sigsetjmp(on_failure, true)) run_grid();
  for (int signal : SIGNALS) sigaction(signal, &previous[signal], nullptr);
  return failure;
}
