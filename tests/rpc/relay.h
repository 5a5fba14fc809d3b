/* A relay in front of a worker, which holds each message for a random time, so that they overtake each other. */
#ifndef TESTS_RPC_RELAY_H
#define TESTS_RPC_RELAY_H

#include <stdint.h>

struct relay;

/* It listens on loopback. */
struct relay *relay_open(uint64_t seed);
const char *relay_endpoint(const struct relay *relay);
void relay_start(struct relay *relay, int worker_port);
void relay_close(struct relay *relay);

/* The messages that all relays so far have passed on before an earlier one. */
int64_t relay_overtakings(void);
/* The next of a seeded sequence. */
uint32_t test_random(uint64_t *state);

#endif
