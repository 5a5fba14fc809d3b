/* Writing and reading reals with a decimal point, whatever locale the program has set. */
#ifndef CORE_C_LOCALE_H
#define CORE_C_LOCALE_H

#include <locale.h>
#include <stdarg.h>
#include <stdio.h>

/* Between these two the calling thread is in the C locale. That one is built in, so asking for it cannot fail. */
static inline locale_t c_locale_begin(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", NULL));
}

static inline void c_locale_end(locale_t before) {
    freelocale(uselocale(before));
}

__attribute__((format(printf, 3, 0))) static inline void c_locale_format(char *text, size_t size, const char *format,
                                                                         va_list values) {
    locale_t before = c_locale_begin();
    vsnprintf(text, size, format, values);
    c_locale_end(before);
}

#endif
