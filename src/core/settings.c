/* The process-wide switches, and the library's version. */
#include "core/context.h"

#include <tensor/settings.h>

#define TEXT_OF(token) #token
#define NUMBER_TEXT(macro) TEXT_OF(macro)

static struct {
    _Atomic int64_t value;
    int64_t largest;
} settings[] = {
    [TN_SETTING_MATMUL_TF32] = {0, 1},    [TN_SETTING_CONV_TF32] = {1, 1},
    [TN_SETTING_CONV_BENCHMARK] = {0, 1}, [TN_SETTING_DETERMINISTIC] = {0, 1},
    [TN_SETTING_VENDOR_KERNELS] = {1, 1}, [TN_SETTING_SYNC_DEBUG] = {TN_SYNC_DEBUG_OFF, TN_SYNC_DEBUG_ERROR},
    [TN_SETTING_CONV_WINOGRAD] = {1, 1},
};

static bool check_setting(tn_setting setting, const char *caller) {
    if ((size_t)setting < sizeof settings / sizeof *settings)
        return true;
    tn_error_set(TN_ERROR_ARGUMENT, "%s: there is no setting %d", caller, (int)setting);
    return false;
}

tn_status tn_set_setting(tn_setting setting, int64_t value) {
    if (pending_error() || !check_setting(setting, "set_setting"))
        return pending_error();
    if (value < 0 || value > settings[setting].largest)
        return tn_error_set(TN_ERROR_ARGUMENT, "set_setting: setting %d takes 0 to %lld, not %lld", (int)setting,
                            (long long)settings[setting].largest, (long long)value);
    atomic_store_explicit(&settings[setting].value, value, memory_order_relaxed);
    return TN_OK;
}

int64_t tn_get_setting(tn_setting setting) {
    if (!check_setting(setting, "get_setting"))
        return -1;
    return atomic_load_explicit(&settings[setting].value, memory_order_relaxed);
}

const char *tn_version(void) {
    return NUMBER_TEXT(TN_VERSION_MAJOR) "." NUMBER_TEXT(TN_VERSION_MINOR) "." NUMBER_TEXT(TN_VERSION_PATCH);
}
