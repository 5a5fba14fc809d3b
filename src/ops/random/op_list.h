/* The random ops. */

/* random.c */
OP(uniform_op)
OP(normal_op)
OP(random_op)
OP(bernoulli_op)
OP(rand_op)
OP(randn_op)
OP(randint_op)
OP(rand_like_op)
OP(randn_like_op)
