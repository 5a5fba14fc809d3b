/* Naming and choosing the engine, which the CPU back end keeps. */
#include "ops/quantized/quantized.h"

#include <stdio.h>
#include <string.h>

const char *cpu_current_engine_name(void);
const char *cpu_engine_name(int64_t index);
bool cpu_choose_engine(const char *name);

const char *tn_get_quantized_engine(void) {
    return cpu_current_engine_name();
}

bool is_reference_engine(void) {
    return strcmp(tn_get_quantized_engine(), "reference") == 0;
}

const char *tn_quantized_engine_at(int64_t index) {
    return cpu_engine_name(index);
}

tn_status tn_set_quantized_engine(const char *name) {
    if (tn_error() || cpu_choose_engine(name))
        return tn_error_code();
    char names[80] = "";
    for (int64_t i = 0; cpu_engine_name(i); i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", i > 0 ? ", " : "", cpu_engine_name(i));
    return tn_error_set(TN_ERROR_ARGUMENT, "set_quantized_engine: this chip has no engine \"%s\", only %s",
                        name ? name : "", names);
}
