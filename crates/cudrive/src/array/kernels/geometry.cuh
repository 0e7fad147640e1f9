// Finds each slot's elements under any shape and strides. planner/geometry.rs lays the numbers out.
//
// A schedule sees the axes as a few *groups*, such as those of a line and those that count the lines, and
// has one index into each. All of a group's axes but the outermost cost a multiplication for a division.
#pragma once
#include "operands.cuh"

namespace cudrive {

// Divides any number whose top bit is clear, as Granlund and Montgomery do.
struct Divisor {
    Index size, multiplier, shift;

    INLINE Index quotient(Index n) const {
        if constexpr (sizeof(Index) == 8) return (__umul64hi(n, multiplier) + n) >> shift;
        else return (__umulhi(n, multiplier) + n) >> shift;
    }

    // Leaves the quotient in `n`, and gives the remainder.
    INLINE Index split(Index& n) const {
        const Index whole = n;
        n = quotient(whole);
        return whole - n * size;
    }
};

struct Offsets {
    Offset of[SLOTS];
};

struct Geometry {
    // How many threads share a line.
    Index lanes;
    // How much of a line one block takes.
    Index part_length;
    // How many tiles there are along the way that blocks go first, and along the other.
    Index goes_down_first;
    Divisor tiles[2];
    Offsets starts;
    // The strides are those of its outermost axis. Its other axes are `axes[begin]` and on, from the innermost.
    struct Group {
        Index size, begin, end;
        Offset strides[SLOTS];
    } groups[GROUPS];
    struct Axis {
        Divisor divisor;
        Offset strides[SLOTS];
    } axes[AXES];

    // Which tile this block has, and its index in the last group.
    struct Tile { Index across, down, rest; };

    INLINE Tile own_tile() const {
        Index rest = blockIdx.x;
        const Index first = tiles[0].split(rest), second = tiles[1].split(rest);
        return {goes_down_first ? second : first, goes_down_first ? first : second, rest};
    }

    template <int GROUP> static constexpr bool IS_SIMPLE = SIMPLE_GROUPS >> GROUP & 1;

    // Along a group's outermost axis. If packs lie along the group, that may be known without a look.
    template <int GROUP, bool IS_PACKED>
    INLINE Offset stride(int slot) const {
        return IS_SIMPLE<GROUP> && IS_PACKED && IS_ADJACENT ? Offset(~MARKED_SLOTS >> slot & 1) : groups[GROUP].strides[slot];
    }

    // Moves each of N places by its index in a group.
    template <int GROUP, bool IS_PACKED = false, int N>
    INLINE void advance(Offsets (&offsets)[N], const Index (&indices)[N]) const {
        Index rest[N];
        EACH(i, N) rest[i] = indices[i];
        if constexpr (!IS_SIMPLE<GROUP>) {
#pragma unroll 1
            for (unsigned axis = groups[GROUP].begin; axis < unsigned(groups[GROUP].end); axis++) {
                EACH(i, N) {
                    const Offset index = axes[axis].divisor.split(rest[i]);
                    EACH(slot, SLOTS) offsets[i].of[slot] += index * axes[axis].strides[slot];
                }
            }
        }
        EACH(i, N) EACH(slot, SLOTS) offsets[i].of[slot] += Offset(rest[i]) * stride<GROUP, IS_PACKED>(slot);
    }

    template <int GROUP, bool IS_PACKED = false>
    INLINE Offsets moved(Offsets from, Index index) const {
        Offsets offsets[] = {from};
        const Index indices[] = {index};
        advance<GROUP, IS_PACKED>(offsets, indices);
        return offsets[0];
    }
};

// P packs of W neighbours. With W above 1, a pack is wholly live or not at all, and in each slot its
// elements are adjacent and aligned, or else, if the slot is marked, are one element.
template <int P, int W>
struct Fragment {
    static constexpr int N = P * W, RUN = W;
    Offsets offsets[P];
    Index indices[P];
    bool lives[P];

    // Puts pack `p` at `index(p)` in a group. Those from `end` on are not live.
    template <int GROUP, bool IS_PACKED = (W > 1), class Place>
    INLINE void locate(const Geometry& geometry, Offsets base, Index end, Place index) {
        EACH(p, P) offsets[p] = base, indices[p] = index(p), lives[p] = indices[p] < end;
        geometry.advance<GROUP, IS_PACKED>(offsets, indices);
    }

    template <int SLOT> static constexpr bool IS_BROADCAST = W == 1 || (MARKED_SLOTS >> SLOT & 1);
    INLINE Index place(int i) const { return indices[i / W] + i % W; }
    INLINE bool is_live(int i) const { return lives[i / W]; }
    INLINE unsigned live_count() const {
        unsigned count = 0;
        EACH(p, P) count += lives[p] ? W : 0;
        return count;
    }
    template <int SLOT> INLINE Offset offset(int i) const { return offsets[i / W].of[SLOT] + (IS_BROADCAST<SLOT> ? 0 : i % W); }

    // Places that are not live get zeros.
    template <int SLOT, class T>
    INLINE void load(T (&values)[N], const T* array) const {
        constexpr int LOADED = IS_BROADCAST<SLOT> ? 1 : W;
        Packed<T, LOADED> packs[P];
        EACH(p, P) if (lives[p]) packs[p].load(array + offsets[p].of[SLOT]);
        EACH(i, N) values[i] = packs[i / W].get(i % LOADED);
    }

    template <int SLOT, class T>
    INLINE void store(T* array, const T (&values)[N]) const {
        EACH(p, P) if (lives[p]) store_pack<W>(array + offsets[p].of[SLOT], values + p * W);
    }
};

// A fragment whose packs are evenly spaced in the first group. If IS_ALONG, each pack lies along that group too.
//
// Where the compiler knows the step and the strides, each address is a constant away from the first. So rows that
// are not aligned, whose packs are single elements, cost only a comparison and a load for each.
// The first SURE packs are known to be live, which saves even the comparison.
template <int P, int W, bool IS_ALONG = true, int SURE = 0>
struct Strip : Fragment<P, W> {
    INLINE Strip(const Geometry& geometry, Offsets base, Index first, Offset step, Index end)
        : Strip(geometry, base, first, first + SURE * step, step, end) {}

    // The packs that are not sure to be live start at `rest`.
    INLINE Strip(const Geometry& geometry, Offsets base, Index first, Index rest, Offset step, Index end) {
        const Offset left = end - rest;
        EACH(p, P) {
            this->offsets[p] = base;
            this->indices[p] = p < SURE ? first + p * step : rest + (p - SURE) * step;
            this->lives[p] = p < SURE || (p - SURE) * step < left;
        }
        if constexpr (Geometry::IS_SIMPLE<0>) {
            const Offsets starts[] = {geometry.moved<0, IS_ALONG>(base, first), geometry.moved<0, IS_ALONG>(base, rest)};
            EACH(p, P) EACH(slot, SLOTS) {
                this->offsets[p].of[slot] = starts[p >= SURE].of[slot] + (p < SURE ? p : p - SURE) * step * geometry.stride<0, IS_ALONG>(slot);
            }
        } else {
            geometry.advance<0>(this->offsets, this->indices);
        }
    }

    // An array that does not vary along the strip is loaded once, so what depends on it alone is computed once too.
    template <int SLOT, class T>
    INLINE void load(T (&values)[P * W], const T* array) const {
        if constexpr (Geometry::IS_SIMPLE<0> && IS_ALONG && IS_ADJACENT && (MARKED_SLOTS >> SLOT & 1)) {
            const T value = this->lives[0] ? array[this->offsets[0].of[SLOT]] : T{};
            EACH(i, P * W) values[i] = value;
        } else {
            Fragment<P, W>::template load<SLOT>(values, array);
        }
    }
};

}  // namespace cudrive
