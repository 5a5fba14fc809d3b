/* Edits that bring a program to the few forms that a recipe knows. They keep the ids of the other nodes. */
#ifndef QUANT_NORMALIZE_H
#define QUANT_NORMALIZE_H

#include <tensor.h>

/* Makes a program that was captured in training mode compute as in eval mode. */
bool switch_to_evaluation(tn_program *program, const char *caller);
/* Keeps its results and its gradients. */
bool normalize_program(tn_program *program, const char *caller);

#endif
