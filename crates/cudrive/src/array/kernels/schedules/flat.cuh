// Writes an expression whose marked arrays are contiguous, and whose rows are too short or too odd for packs. Those
// arrays move in packs that cross the rows, and each element of the others is found by itself. There is one group.
#include "dense.cuh"
#include "geometry.cuh"

namespace cudrive {

struct FlatFragment : Fragment<PACKS, 1> {
    DenseFragment<PACKS / TILE_WIDTH, TILE_WIDTH, THREADS * TILE_WIDTH> dense;
    Offsets starts;

    INLINE FlatFragment(const Geometry& geometry, Index first) : dense(first, geometry.groups[0].size, 0) {
        // A copy of the whole struct can make the compiler copy all the geometry to local memory.
        EACH(slot, SLOTS) starts.of[slot] = geometry.starts.of[slot];
        // A pack lies in at most two rows, so only its ends need their divisions. Places that are not live stand
        // for the last, so that their loads need no test.
        static_assert(TILE_WIDTH == 4);
        const Index last = geometry.groups[0].size - 1;
        Offsets ends[PACKS / 2];
        Index places[PACKS / 2];
        EACH(end, PACKS / 2) ends[end] = starts, places[end] = min(first + dense.distance(end / 2 * 4 + end % 2 * 3), last);
        geometry.advance<0>(ends, places);
        EACH(p, PACKS / 4) {
            Index row = places[2 * p], in_first_row = 4;
            if constexpr (!Geometry::IS_SIMPLE<0>) in_first_row = geometry.axes[0].divisor.size - geometry.axes[0].divisor.split(row);
            const Offset reach = places[2 * p + 1] - places[2 * p];
            EACH(i, 4) {
                const Offset ahead = min(Offset(i), reach);
                EACH(slot, SLOTS) {
                    const Offset stride = Geometry::IS_SIMPLE<0> ? geometry.groups[0].strides[slot] : geometry.axes[0].strides[slot];
                    const Offset from_first = ends[2 * p].of[slot], from_last = ends[2 * p + 1].of[slot] - reach * stride;
                    offsets[4 * p + i].of[slot] = i == 3 ? ends[2 * p + 1].of[slot] : (i == 0 || i < in_first_row ? from_first : from_last) + ahead * stride;
                }
                lives[4 * p + i] = dense.is_live(4 * p + i);
            }
        }
    }

    template <int SLOT, class T>
    INLINE void load(T (&values)[PACKS], const T* array) const {
        if constexpr (MARKED_SLOTS >> SLOT & 1) dense.load<SLOT>(values, array + starts.of[SLOT]);
        else EACH(i, PACKS) values[i] = array[offsets[i].of[SLOT]];
    }

    template <int SLOT, class T>
    INLINE void store(T* array, const T (&values)[PACKS]) const {
        if constexpr (MARKED_SLOTS >> SLOT & 1) dense.store<SLOT>(array + starts.of[SLOT], values);
        else Fragment<PACKS, 1>::store<SLOT>(array, values);
    }
};

__global__ __launch_bounds__(THREADS) void flat(Geometry geometry PARAMETERS) {
    start_early();
    const Operands in = {ARGUMENTS};
    Values<PACKS> values;
    write_outputs(FlatFragment(geometry, Index(blockIdx.x) * PACKS * THREADS + threadIdx.x * TILE_WIDTH), in, values);
}

}  // namespace cudrive
