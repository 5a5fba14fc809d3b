/* Linear algebra. */

/* linalg.c */
OP(check_info_op)
