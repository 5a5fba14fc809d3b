/* What nvcc gives device code, for a host compiler: the built-in variables, barriers, warp operations and launches. */
#ifndef TESTS_EMULATOR_DEVICE_H
#define TESTS_EMULATOR_DEVICE_H

#include <cuda_runtime.h>

#include <emulator/intrinsics.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

/* Blocks run one at a time, so one copy of a shared variable serves them all. */
#undef __shared__
#define __shared__ static
#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __grid_constant__
#define __grid_constant__

#define DYNAMIC_SHARED(type, name) type *name = static_cast<type *>(emulator::dynamic_shared)

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;
constexpr int warpSize = 32;

namespace emulator {

extern void *dynamic_shared;

/* A place in the source, by default the caller's. Threads that meet must do so at the same one. */
struct Site {
    Site(const char *file_name = __builtin_FILE(), int line_number = __builtin_LINE())
        : file(file_name), line(line_number) {
    }
    const char *file;
    int line;
};

/* Waits for the block's live threads, and returns how many of them voted. */
int barrier(bool vote, Site site);
/* These wait for the live lanes of `mask`. One returns the value that lane `source` gave, the other the votes. */
uint64_t exchange(unsigned mask, uint64_t value, int source, Site site);
unsigned ballot(unsigned mask, bool vote, Site site);
int lane();

/* The `annotate` member of the back end: tells which bytes of a segment are a block of the caching allocator. */
void annotate(void *memory, size_t bytes, bool usable);

/* A kernel and its arguments, with their types erased. `run` makes one thread's call. */
struct Launch {
    dim3 grid, block;
    size_t shared_bytes;
    void (*kernel)();
    void (*run)(void (*kernel)(), const void *arguments);
    const void *arguments;
    size_t argument_bytes;
};

/* `unpadded` is a copy of the arguments with zeros for padding, which could otherwise pass for a pointer. */
cudaError_t submit(const Launch &launch, const void *unpadded, cudaStream_t stream);

template <class Value>
Value shuffle(unsigned mask, Value value, int source, Site site) {
    static_assert(sizeof(Value) >= 4 && sizeof(Value) <= 8 && std::is_arithmetic_v<Value>, "no such shuffle");
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = exchange(mask, bits, source, site);
    memcpy(&value, &bits, sizeof value);
    return value;
}

template <class Type>
struct Exactly {
    using type = Type;
};

/* Copies a member of `whole` to the same place in `to`, with zeros for its padding. GCC 12 misplaces the padding that
   follows a long array, so each argument is cleared alone, and never the one that the kernel gets. */
template <class Member>
void copy_unpadded(char *to, const void *whole, const Member &member) {
    Member cleared = member;
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(&cleared);
#endif
    memcpy(to + (reinterpret_cast<const char *>(&member) - static_cast<const char *>(whole)), &cleared, sizeof cleared);
}

template <class... Parameters>
cudaError_t launch_converted(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes,
                             cudaStream_t stream, typename Exactly<Parameters>::type... arguments) {
    auto call = [arguments...](auto function) { function(arguments...); };
    using Call = decltype(call);
    static_assert(std::is_trivially_copyable_v<Call>, "a kernel's arguments are copied as bytes");
    static_assert(sizeof(Call) <= 32764, "a kernel's arguments take at most 32764 bytes");
    char unpadded[sizeof call] = {};
    call([&](const Parameters &...each) { (copy_unpadded(unpadded, &call, each), ...); });
    auto run = [](void (*erased)(), const void *bytes) {
        (*static_cast<const Call *>(bytes))(reinterpret_cast<void (*)(Parameters...)>(erased));
    };
    return submit({grid, block, shared_bytes, reinterpret_cast<void (*)()>(kernel), run, &call, sizeof call}, unpadded,
                  stream);
}

} // namespace emulator

template <class... Parameters, class... Arguments>
cudaError_t launch_kernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes,
                          cudaStream_t stream, Arguments... arguments) {
    return emulator::launch_converted(kernel, grid, block, shared_bytes, stream, arguments...);
}

inline void __syncthreads(emulator::Site site = {}) {
    emulator::barrier(false, site);
}

inline int __syncthreads_count(int vote, emulator::Site site = {}) {
    return emulator::barrier(vote != 0, site);
}

inline int __syncthreads_or(int vote, emulator::Site site = {}) {
    return emulator::barrier(vote != 0, site) > 0;
}

inline void __syncwarp(unsigned mask = ~0u, emulator::Site site = {}) {
    emulator::ballot(mask, false, site);
}

inline unsigned __ballot_sync(unsigned mask, int vote, emulator::Site site = {}) {
    return emulator::ballot(mask, vote != 0, site);
}

inline int __any_sync(unsigned mask, int vote, emulator::Site site = {}) {
    return emulator::ballot(mask, vote != 0, site) != 0;
}

inline int __all_sync(unsigned mask, int vote, emulator::Site site = {}) {
    return emulator::ballot(mask, vote == 0, site) == 0;
}

/* Shuffles work within groups of `width` lanes. A lane whose source lies beyond its group keeps its own value. */

template <class Value>
Value __shfl_sync(unsigned mask, Value value, int source, int width = warpSize, emulator::Site site = {}) {
    return emulator::shuffle(mask, value, (emulator::lane() & -width) + (source & (width - 1)), site);
}

template <class Value>
Value __shfl_up_sync(unsigned mask, Value value, unsigned delta, int width = warpSize, emulator::Site site = {}) {
    int own = emulator::lane(), source = own - static_cast<int>(delta);
    return emulator::shuffle(mask, value, source >= (own & -width) ? source : own, site);
}

template <class Value>
Value __shfl_down_sync(unsigned mask, Value value, unsigned delta, int width = warpSize, emulator::Site site = {}) {
    int own = emulator::lane(), source = own + static_cast<int>(delta);
    return emulator::shuffle(mask, value, source < (own & -width) + width ? source : own, site);
}

template <class Value>
Value __shfl_xor_sync(unsigned mask, Value value, int flip, int width = warpSize, emulator::Site site = {}) {
    int own = emulator::lane(), source = own ^ flip;
    return emulator::shuffle(mask, value, source < (own & -width) + width ? source : own, site);
}

#endif
