// Keeps the `k` keys of each chunk of each row that a stable sort would put first, in their old order.
//
// A block finds the k-th ordinal of its chunk digit by digit, highest first, and stops once all that share
// the digits so far are wanted. A chunk is read from memory once, and from the caches after that.
#include "key.cuh"

namespace cudrive {

constexpr int WARPS = THREADS / 32, LOADS = 4;
static_assert(THREADS >= DIGITS, "each digit has a thread");

INLINE unsigned sum_of_warp(unsigned value) { return from_lane(scan_warp<Plus>(value), 31); }

// With no `indices`, a key's index is its place in its row. Of a device vector, what is kept is again a
// prefix, since only the last chunk in use can have fewer than `k`.
__global__ __launch_bounds__(THREADS)
void shortlist(const Key* keys, const Size* indices, const Size* in_use, Key* keys_out, Size* indices_out, Size* in_use_out,
               Size capacity, Size capacity_out, Size chunk, Size chunks, Size k, Size flip) {
    start_early();
    __shared__ unsigned counts[WARPS][DIGITS], sums[WARPS], lesser_in[WARPS], equal_in[WARPS];
    __shared__ struct { unsigned digit, lesser, equal; } chosen;
    const unsigned lane = threadIdx.x % 32, warp = own_warp();
    const unsigned row = blockIdx.x / unsigned(chunks), part = blockIdx.x - row * unsigned(chunks);
    const Size length = used(in_use, capacity), first = part * chunk;
    if (in_use && blockIdx.x == 0 && threadIdx.x == 0) *in_use_out = length / chunk * k + min(k, length % chunk);
    if (first >= length) return;

    // Each warp has a stretch of its own, so its counts say where its keys go.
    const unsigned count = min(chunk, length - first), stretch = (count + THREADS - 1) / THREADS * 32;
    const unsigned start = warp * stretch, end = min(start + stretch, count);
    keys += row * capacity + first;
    Ordinal prefix = 0, mask = 0;
    unsigned wanted = min(k, Size(count)), lesser = 0;
#pragma unroll 1
    for (unsigned shift = KEY_BITS - 8;; shift -= 8) {
        EACH(i, DIGITS / 32) counts[warp][32 * i + lane] = 0;
        __syncwarp();
#pragma unroll 1
        for (unsigned at = start + lane; at < end; at += 32 * LOADS) {
            Key loaded[LOADS];
            EACH(i, LOADS) loaded[i] = at + 32 * i < end ? (keys + at)[32 * i] : 0;
            EACH(i, LOADS) {
                const Ordinal ordinal = ordinal_of(loaded[i], flip);
                if (at + 32 * i < end && (ordinal & mask) == prefix) atomicAdd(&counts[warp][digit_of(ordinal, shift)], 1);
            }
        }
        __syncthreads();
        unsigned total = 0;
        if (threadIdx.x < DIGITS) EACH(w, WARPS) total += counts[w][threadIdx.x];
        const unsigned below = sum_below_thread(total, sums);
        if (below < wanted && wanted <= below + total) chosen = {threadIdx.x, below, total};
        __syncthreads();
        EACH(i, DIGITS / 32) if (32 * i + lane < chosen.digit) lesser += counts[warp][32 * i + lane];
        wanted -= chosen.lesser;
        prefix |= Ordinal(chosen.digit) << shift;
        mask |= Ordinal(DIGITS - 1) << shift;
        if (shift == 0 || wanted == chosen.equal) break;
    }
    lesser = sum_of_warp(lesser);
    if (lane == 0) {
        lesser_in[warp] = lesser;
        equal_in[warp] = counts[warp][chosen.digit];
    }
    __syncthreads();

    // All the lesser keys are kept, and the first `wanted` of the equal ones.
    unsigned lesser_before = sum_of_warp(lane < warp ? lesser_in[lane] : 0);
    unsigned equal_before = sum_of_warp(lane < warp ? equal_in[lane] : 0);
    const Size first_out = row * capacity_out + part * k;
#pragma unroll 1
    for (unsigned base = start; base < end; base += 32 * LOADS) {
        const unsigned at = base + lane;
        Key loaded[LOADS];
        EACH(i, LOADS) loaded[i] = at + 32 * i < end ? (keys + at)[32 * i] : 0;
        EACH(i, LOADS) {
            const Ordinal leading = ordinal_of(loaded[i], flip) & mask;
            const bool is_candidate = at + 32 * i < end && leading <= prefix, is_lesser = is_candidate && leading < prefix;
            const unsigned candidates = __ballot_sync(ALL_LANES, is_candidate);
            if (candidates == 0) continue;
            const unsigned lessers = __ballot_sync(ALL_LANES, is_lesser), equals = candidates & ~lessers;
            const unsigned equal_rank = equal_before + __popc(equals & lanes_below());
            if (is_lesser || (is_candidate && equal_rank < wanted)) {
                const Size to = first_out + lesser_before + __popc(lessers & lanes_below()) + min(equal_rank, wanted);
                const Size index = first + at + 32 * i;
                keys_out[to] = loaded[i];
                indices_out[to] = indices ? indices[row * capacity + index] : index;
            }
            lesser_before += __popc(lessers);
            equal_before += __popc(equals);
        }
    }
}

}  // namespace cudrive
