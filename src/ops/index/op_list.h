/* The indexing ops. */

/* indexing.c */
OP(index_select_op)
OP(index_add_op)
OP(index_add_in_place_op)
