// Raises a status whose word carries a number. `Problem` in problem.rs describes the words.
#pragma once
#include "types.cuh"

namespace cudrive {

// Of several words for one problem the greatest wins, so that every run reports the same. It also wins over a
// `lesser` problem. Any other status that is there already came from an operand, and so is the cause.
INLINE void raise_status(Size* status, Size word, Size lesser) {
    const Size old = atomicCAS(status, 0, word);
    if ((old >> 56 == word >> 56 || old >> 56 == lesser >> 56) && old < word) atomicMax(status, word);
}

INLINE void raise_status(Size* status, Size word) { raise_status(status, word, word); }

}  // namespace cudrive
