// Shares a launch's iterations so that all its blocks end together.
//
// Under a heavy load the parts of a chip run at clocks up to 2% apart. With equal work, the fast ones would idle while
// the slowest finishes. So a sixteenth of each block's iterations goes to a pool, and is drawn in short turns.
#pragma once
#include "common.cuh"

// Every block draws one ticket too many, and the last of those wraps this to 0 for the next launch.
__device__ u32 next_ticket;

struct Turns {
  u32 iterations;  // of this turn
  u32 pool, turn_length, tickets, ticket, slot;

  __device__ Turns(u32 mean_iterations, bool shared) {
    u32 pooled = shared ? (mean_iterations + 15) / 16 : 0;
    iterations = mean_iterations - pooled;
    pool = pooled * gridDim.x;
    turn_length = mean_iterations / 2048 + 1;
    tickets = (pool + turn_length - 1) / turn_length;
    slot = 0;
  }

  // Before a turn's work, which hides the trip to L2.
  __device__ void ask() {
    if (threadIdx.x == 0) ticket = atomicInc(&next_ticket, tickets + gridDim.x - 1);
  }

  // After it, by the whole block. With two slots, a ticket is not overwritten while a late warp reads it.
  __device__ bool next() {
    __shared__ u32 drawn[2];
    if (threadIdx.x == 0) drawn[slot] = ticket;
    __syncthreads();
    u32 first = drawn[slot] * turn_length;
    slot ^= 1;
    iterations = min(turn_length, pool - first);
    return first < pool;
  }
};
