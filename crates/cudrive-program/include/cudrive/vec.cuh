// A kernel's side of cudrive::DeviceVec: a vector whose length lives in device memory.
#ifndef CUDRIVE_VEC_CUH
#define CUDRIVE_VEC_CUH

namespace cudrive {

// Take it by value. Going past the capacity writes nothing: it leaves a status, which the host's
// next read turns into an error with the capacity that was needed.
//
// `set`, `resize` and `push` each name a register, by which the host tells whether a kernel can uncover
// elements that it has not written. That costs no instruction.
template <class T>
class Vec {
public:
    using Size = unsigned long long;

    __device__ Size capacity() const { return capacity_; }

    // Never more than the capacity. While other threads push, it may count unwritten elements.
    __device__ Size size() const {
        Size length = header_->length;
        return length < capacity_ ? length : capacity_;
    }

    __device__ T* data() const { return data_; }

    // Not checked: `index` must be below the capacity.
    __device__ T& operator[](Size index) const { return data_[index]; }

    // Writes an element, and leaves the length alone. False if `index` is past the capacity.
    __device__ bool set(Size index, const T& value) const {
        asm volatile("{ .reg .b32 cudrive_vec_place; mov.u32 cudrive_vec_place, 0; }");
        if (index >= capacity_) {
            overflow(index < MAX_NEEDED ? index + 1 : MAX_NEEDED);
            return false;
        }
        data_[index] = value;
        return true;
    }

    // Sets the length. Call it from one thread, or with one value, and not concurrently with `push`.
    __device__ void resize(Size length) const {
        asm volatile("{ .reg .b32 cudrive_vec_place; mov.u32 cudrive_vec_place, 0; }");
        header_->length = length;
        if (length > capacity_) overflow(length);
    }

    // Appends, in no particular order among threads, with one atomic for each warp.
    __device__ bool push(const T& value) const {
        unsigned earlier, peers = 0;
        asm("{ .reg .b32 cudrive_vec_push; mov.u32 cudrive_vec_push, %%lanemask_lt; mov.u32 %0, cudrive_vec_push; }"
            : "=r"(earlier));
        // The active lanes may be pushing to different vectors, so group them by vector.
        const unsigned active = __activemask();
        for (unsigned rest = active; rest != 0;) {
            const bool is_same = __shfl_sync(active, (Size)header_, __ffs(rest) - 1) == (Size)header_;
            const unsigned group = __ballot_sync(active, is_same);
            if (is_same) peers = group;
            rest &= ~group;
        }
        Size first = 0;
        if ((peers & earlier) == 0) first = reserve(__popc(peers));
        Size index = __shfl_sync(active, first, __ffs(peers) - 1) + __popc(peers & earlier);
        if (index < capacity_) data_[index] = value;
        return index < capacity_;
    }

private:
    // The largest needed capacity that a status can hold. Its top byte is for the other kinds of status.
    static constexpr Size MAX_NEEDED = (1ull << 56) - 1;

    struct Header {
        Size status;
        Size length;
    };

    __device__ Size reserve(Size count) const {
        Size first = atomicAdd(&header_->length, count);
        if (first + count > capacity_) overflow(first + count);
        return first;
    }

    __device__ void overflow(Size needed) const {
        atomicMax(&header_->status, needed < MAX_NEEDED ? needed : MAX_NEEDED);
    }

    T* data_;
    Header* header_;
    Size capacity_;
};

}  // namespace cudrive

#endif
