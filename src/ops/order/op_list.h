/* The ops that sort, search and count. */
