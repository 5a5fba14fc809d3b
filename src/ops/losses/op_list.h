/* The losses. */

/* cross_entropy.c */
OP(cross_entropy_rows_op)
OP(cross_entropy_backward_op)
OP(cross_entropy_op)
OP(nll_loss_op)

/* ctc.c */
OP(ctc_forward_op)
OP(ctc_backward_op)
OP(ctc_loss_op)
OP(ctc_loss_listed_op)

/* margins.c */
OP(margin_ranking_loss_op)
OP(hinge_embedding_loss_op)
OP(cosine_embedding_loss_op)
OP(triplet_margin_loss_op)
OP(multi_margin_loss_op)
OP(multilabel_margin_loss_op)

/* probabilities.c */
OP(binary_cross_entropy_op)
OP(binary_cross_entropy_with_logits_op)
OP(multilabel_soft_margin_loss_op)
OP(soft_margin_loss_op)
OP(kl_div_op)

/* regression.c */
OP(mse_loss_op)
OP(l1_loss_op)
OP(huber_loss_op)
OP(smooth_l1_loss_op)
OP(poisson_nll_loss_op)
OP(gaussian_nll_loss_op)
