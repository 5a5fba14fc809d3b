/* The table of functions, which comes from the headers, is that of the libraries' dynamic symbols. */
#include "misuse/misuse.h"

TEST(every_exported_function_is_in_the_table) {
    FILE *file = fopen(EXPORTS, "r");
    EXPECT(file);
    char line[512], name[256], missing[256] = "";
    int exported = 0;
    /* Lines of nm's, such as "0000000000012340 T tn_add@@TENSOR_1". */
    while (fgets(line, sizeof line, file)) {
        if (sscanf(line, "%*x %*[TWi] %255[^@\n]", name) != 1)
            continue;
        exported++;
        if (!plan_for(name))
            memcpy(missing, name, sizeof missing);
    }
    fclose(file);
    ck_assert_msg(!*missing, "%s is exported, but no header that api.h includes declares it", missing);
    for (int i = 0; i < function_count; i++)
        ck_assert_msg(plan_for(functions[i].name)->address, "%s is declared, but not exported", functions[i].name);
    ck_assert_int_eq(exported, function_count);
}
