/* Prints the schema of each op that a package can name, and a line "ALIAS = NAME" for each of its other names. */
#include <stdio.h>
#include <string.h>
#include <tensor/op.h>

int main(void) {
    for (int64_t i = 0; i < tn_op_count(); i++) {
        const tn_op *op = tn_op_at(i);
        if (strncmp(op->schema, "_packed_", strlen("_packed_")) == 0)
            continue;
        puts(op->schema);
        for (const char *alias = op->aliases; alias && *alias; alias += strspn(alias, " ")) {
            int length = (int)strcspn(alias, " ");
            printf("%.*s = %s\n", length, alias, tn_op_name(op));
            alias += length;
        }
    }
    return tn_error() != NULL;
}
