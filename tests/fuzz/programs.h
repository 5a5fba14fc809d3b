/* What the targets for files of programs share. */
#ifndef TESTS_FUZZ_PROGRAMS_H
#define TESTS_FUZZ_PROGRAMS_H

#include "fuzz/listing.h"
#include "io/scratch.h"

/* Loads the archive of an input. If that gives a program, it prints, saves, runs, trains and optimises it. */
void try_program(const char *input, size_t size);

#endif
