/* The ops that sort, search and count. */

/* histograms.c */
OP(count_bins_op)
OP(bincount_op)
OP(histc_op)
OP(histogram_op)
OP(histogram_edges_op)
OP(histogramdd_op)
OP(histogramdd_edges_op)

/* quantiles.c */
OP(quantile_op)
OP(nanquantile_op)

/* ranks.c */
OP(position_of_rank_op)
OP(kthvalue_op)
OP(median_dim_op)
OP(nanmedian_dim_op)
OP(median_op)
OP(nanmedian_op)
OP(mode_op)

/* searching.c */
OP(search_op)
OP(searchsorted_op)
OP(bucketize_op)
OP(isin_op)

/* sorting.c */
OP(sort_op)
OP(sort_stable_op)
OP(argsort_op)
OP(argsort_stable_op)
OP(msort_op)
OP(topk_op)

/* unique.c */
OP(unique_op)
OP(unique_without_counts_op)
OP(unique_dim_op)
OP(unique_consecutive_op)
OP(unique_dim_consecutive_op)
