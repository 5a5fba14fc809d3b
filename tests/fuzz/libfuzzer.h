/* The part of libFuzzer's interface that is used here. Its own header is for C++. */
#ifndef TESTS_FUZZ_LIBFUZZER_H
#define TESTS_FUZZ_LIBFUZZER_H

#include <stddef.h>
#include <stdint.h>

/* It calls these three. */
int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *input, size_t size, size_t room, unsigned seed);

/* Makes one of its usual changes to the bytes, and gives their new size. */
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);

#endif
