/* Atomics and arithmetic intrinsics. One thread runs at a time, so an atomic is a plain read and write. */
#ifndef TESTS_EMULATOR_INTRINSICS_H
#define TESTS_EMULATOR_INTRINSICS_H

#include <cstdint>
#include <cstring>
#include <math.h>
#include <type_traits>

template <class Value>
Value atomicExch(Value *address, std::common_type_t<Value> value) {
    Value old = *address;
    *address = value;
    return old;
}

template <class Value>
Value atomicAdd(Value *address, std::common_type_t<Value> value) {
    return atomicExch(address, *address + value);
}

template <class Value>
Value atomicCAS(Value *address, std::common_type_t<Value> expected, std::common_type_t<Value> value) {
    return atomicExch(address, *address == expected ? value : *address);
}

inline void __threadfence() {
}

inline void __threadfence_system() {
}

template <class Value>
Value __ldg(const Value *address) {
    return *address;
}

inline unsigned __umulhi(unsigned a, unsigned b) {
    return static_cast<unsigned>(static_cast<uint64_t>(a) * b >> 32);
}

inline int __popc(unsigned bits) {
    return __builtin_popcount(bits);
}

#endif
