/* The loops of ceilings.c, for one width of vector. The includer defines LANES, NAME and TARGET. */
typedef float NAME(vector) __attribute__((vector_size(LANES * sizeof(float))));

TARGET static float NAME(total)(const NAME(vector) * sums, int count) {
    float total = 0;
    for (int i = 0; i < count; i++)
        for (int lane = 0; lane < LANES; lane++)
            total += sums[i][lane];
    return total;
}

TARGET static float NAME(multiply_add)(float seed) {
    NAME(vector) sums[SUMS];
    for (int i = 0; i < SUMS; i++)
        sums[i] = (NAME(vector)){0} + (seed + (float)i);
    for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 12
        for (int i = 0; i < SUMS; i++)
            sums[i] = sums[i] * 0.999F + 0.001F;
    }
    return NAME(total)(sums, SUMS);
}

/* A core fetches more from memory when it follows several streams. */
TARGET static float NAME(read)(const float *data, int64_t count) {
    NAME(vector) sums[STREAMS] = {0};
    int64_t length = count / STREAMS;
    for (int64_t at = 0; at < length; at += LANES) {
#pragma GCC unroll 4
        for (int i = 0; i < STREAMS; i++)
            sums[i] += *(const NAME(vector) *)(data + i * length + at);
    }
    return NAME(total)(sums, STREAMS);
}

static const struct loops NAME(loops) = {LANES, NAME(multiply_add), NAME(read)};

#undef LANES
#undef NAME
#undef TARGET
