/* The workloads of linear algebra and Fourier transforms. */
#ifndef BENCH_SCIENCE_H
#define BENCH_SCIENCE_H

#include "workloads.h"

struct job chol(struct variant variant);
struct job chol_batch(struct variant variant);
struct job lu(struct variant variant);
struct job lu_batch(struct variant variant);
struct job solve(struct variant variant);
struct job solve_batch(struct variant variant);
struct job inv(struct variant variant);
struct job inv_batch(struct variant variant);
struct job fft_short(struct variant variant);
struct job fft_prime(struct variant variant);
struct job fft_long(struct variant variant);
struct job qr(struct variant variant);
struct job qr_batch(struct variant variant);
struct job svd(struct variant variant);
struct job svd_batch(struct variant variant);
struct job eigh(struct variant variant);
struct job eigh_batch(struct variant variant);
struct job eig(struct variant variant);
struct job eig_batch(struct variant variant);

#endif
