/* The random ops. */

/* distributions.c */
OP(exponential_op)
OP(cauchy_op)
OP(log_normal_op)
OP(geometric_op)

/* factories.c */
OP(rand_op)
OP(rand_generator_op)
OP(rand_like_op)
OP(rand_like_generator_op)
OP(randn_op)
OP(randn_generator_op)
OP(randn_like_op)
OP(randn_like_generator_op)
OP(normal_sized_op)
OP(randint_op)
OP(randint_generator_op)
OP(randint_below_op)
OP(randint_below_generator_op)
OP(randint_like_op)
OP(randint_like_generator_op)
OP(randint_like_below_op)
OP(randint_like_below_generator_op)
OP(randperm_op)
OP(randperm_generator_op)

/* random.c */
OP(uniform_op)
OP(normal_op)
OP(random_op)
OP(random_to_op)
OP(random_any_op)
OP(bernoulli_op)

/* sampling.c */
OP(bernoulli_self_op)
OP(bernoulli_tensor_op)
OP(normal_tensors_op)
OP(draw_poisson_op)
OP(poisson_op)
OP(draw_binomial_op)
OP(binomial_op)
OP(standard_gamma_grad_op)
OP(standard_gamma_op)
OP(von_mises_op)
OP(multinomial_op)
