/* A tensor as text, laid out as PyTorch does with its default print options. */
#include "core/c_locale.h"
#include "core/error.h"
#include "core/heap.h"
#include "core/tensor.h"
#include "ops/ops.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>

enum { LINE_WIDTH = 80, MOST_ELEMENTS = 1000, EDGE_ITEMS = 3, INDENT = sizeof "tensor(" - 1, CELL_SIZE = 64 };
/* Room for the longest suffix, which is a name for each dimension. */
enum { SUFFIX_SIZE = 80 * TN_MAX_DIMS };

/* How a column of reals, or one part of complex numbers, is written. */
struct style {
    enum { WHOLE, FIXED, SCIENTIFIC } notation;
    int width;
};

struct printer {
    FILE *out;
    char *text;
    size_t length;
    tn_dtype dtype;
    tn_dims shape, shown; /* a dimension that is shown in part keeps its two ends */
    int64_t count;
    union {
        int64_t *integers;
        tn_complex128 *numbers;
    };
    struct style real, imag;
};

/* ---- One element ---- */

static int write_real(char *cell, double value, struct style style, int width) {
    if (!isfinite(value))
        return snprintf(cell, CELL_SIZE, "%*s", width, isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
    if (style.notation == WHOLE)
        return snprintf(cell, CELL_SIZE, "%#*.0f", width, value);
    return snprintf(cell, CELL_SIZE, style.notation == FIXED ? "%*.4f" : "%*.4e", width, value);
}

static int write_integer(char *cell, const struct printer *printer, int64_t at, int width) {
    if (printer->dtype == TN_BOOL)
        return snprintf(cell, CELL_SIZE, "%*s", width, printer->integers[at] ? "True" : "False");
    return snprintf(cell, CELL_SIZE, "%*lld", width, (long long)printer->integers[at]);
}

static double part_at(const struct printer *printer, int64_t at, bool imaginary) {
    return imaginary ? printer->numbers[at].imag : printer->numbers[at].real;
}

/* Zeros, infinities and NaNs have no say in the notation or the width. */
static struct style choose_style(const struct printer *printer, bool imaginary) {
    double least = INFINITY, most = 0;
    bool whole = true;
    for (int64_t i = 0; i < printer->count; i++) {
        double size = fabs(part_at(printer, i, imaginary));
        if (isfinite(size) && size > 0) {
            least = fmin(least, size);
            most = fmax(most, size);
            whole = whole && size == ceil(size);
        }
    }
    struct style style = {most / least > 1000 || most > 1e8 || least < 1e-4 ? SCIENTIFIC : whole ? WHOLE : FIXED, 1};
    for (int64_t i = 0; i < printer->count; i++) {
        char cell[CELL_SIZE];
        double value = part_at(printer, i, imaginary);
        int width = isfinite(value) && value != 0 ? write_real(cell, value, style, 0) : 0;
        style.width = width > style.width ? width : style.width;
    }
    return style;
}

static void choose_styles(struct printer *printer) {
    if (dtype_is_inexact(printer->dtype)) {
        printer->real = choose_style(printer, false);
        printer->imag = choose_style(printer, true);
        return;
    }
    for (int64_t i = 0; i < printer->count; i++) {
        char cell[CELL_SIZE];
        int width = write_integer(cell, printer, i, 0);
        printer->real.width = width > printer->real.width ? width : printer->real.width;
    }
}

static void print_element(const struct printer *printer, int64_t at) {
    char cell[CELL_SIZE];
    if (dtype_is_inexact(printer->dtype))
        write_real(cell, printer->numbers[at].real, printer->real, printer->real.width);
    else
        write_integer(cell, printer, at, printer->real.width);
    fputs(cell, printer->out);
    if (tn_dtype_is_complex(printer->dtype)) {
        write_real(cell, printer->numbers[at].imag, printer->imag, 0);
        fprintf(printer->out, "%s%sj", *cell == '-' ? "" : "+", cell);
    }
}

/* ---- Rows and blocks ---- */

static void print_separator(const struct printer *printer, int dim, int64_t position) {
    int indent = INDENT + dim, inner_dims = (int)printer->shape.count - 1 - dim;
    int cell = printer->real.width + 2 + (tn_dtype_is_complex(printer->dtype) ? printer->imag.width + 1 : 0);
    int per_line = (LINE_WIDTH - indent) / cell;
    int newlines = inner_dims > 0 ? inner_dims : per_line < 1 || position % per_line == 0;
    fputc(',', printer->out);
    for (int i = 0; i < newlines; i++)
        fputc('\n', printer->out);
    fprintf(printer->out, "%*s", newlines > 0 ? indent + 1 : 1, "");
}

/* Prints the block of dimensions from `dim` on that starts at element `at`, and returns where the next one starts. */
static int64_t print_block(const struct printer *printer, int dim, int64_t at) {
    if (dim == printer->shape.count) {
        print_element(printer, at);
        return at + 1;
    }
    bool elided = printer->shown.at[dim] < printer->shape.at[dim];
    fputc('[', printer->out);
    for (int64_t position = 0; position < printer->shown.at[dim] + elided; position++) {
        if (position > 0)
            print_separator(printer, dim, position);
        if (elided && position == EDGE_ITEMS)
            fputs(dim + 1 == printer->shape.count ? " ..." : "...", printer->out);
        else
            at = print_block(printer, dim + 1, at);
    }
    fputc(']', printer->out);
    return at;
}

static void print_values(struct printer *printer, tn_tensor *tensor) {
    tn_tensor *shown = tensor;
    for (int d = 0; d < printer->shape.count && tn_numel(tensor) > MOST_ELEMENTS; d++)
        if (printer->shape.at[d] > 2 * EDGE_ITEMS)
            shown =
                tn_cat(TN_LIST(tn_narrow(shown, d, 0, EDGE_ITEMS), tn_narrow(shown, d, -EDGE_ITEMS, EDGE_ITEMS)), d);
    if (!shown)
        return;
    printer->shown = tn_shape(shown);
    printer->count = tn_numel(shown);
    printer->numbers = heap_zeroed((size_t)printer->count, sizeof *printer->numbers);
    tn_dtype wide = dtype_is_inexact(printer->dtype) ? TN_COMPLEX128 : TN_INT64;
    if (printer->numbers && tn_read(shown, wide, printer->numbers, printer->count) == TN_OK) {
        choose_styles(printer);
        print_block(printer, 0, 0);
    }
    free(printer->numbers);
}

/* ---- What follows the values ---- */

/* `column` is where the line ends, and is moved on. */
TN_PRINTF(3, 4) static void print_suffix(const struct printer *printer, int *column, const char *format, ...) {
    char suffix[SUFFIX_SIZE];
    va_list values;
    va_start(values, format);
    int length = vsnprintf(suffix, sizeof suffix, format, values);
    va_end(values);
    bool wraps = *column + length + 2 > LINE_WIDTH;
    fprintf(printer->out, ",%s%*s%s", wraps ? "\n" : "", wraps ? INDENT : 1, "", suffix);
    *column = wraps ? INDENT + length : *column + length + 2;
}

static tn_text camel_case(const char *name) {
    tn_text out = {""};
    for (size_t from = 0, to = 0; name[from] && to + 1 < sizeof out.text; from++)
        if (name[from] != '_')
            out.text[to++] = (char)(from == 0 || name[from - 1] == '_' ? toupper(name[from]) : name[from]);
    return out;
}

static void print_names(const struct printer *printer, int *column, const struct dim_names *names) {
    char text[SUFFIX_SIZE] = "";
    int64_t ndim = printer->shape.count;
    for (int64_t d = 0; d < ndim; d++) {
        const char *quote = names->at[d] ? "'" : "";
        size_t length = strlen(text);
        snprintf(text + length, sizeof text - length, "%s%s%s%s", d > 0 ? ", " : "", quote,
                 names->at[d] ? names->at[d] : "None", quote);
    }
    print_suffix(printer, column, "names=(%s%s)", text, ndim == 1 ? "," : "");
}

static void print_suffixes(struct printer *printer, tn_tensor *tensor, bool has_values) {
    fflush(printer->out);
    const char *newline = printer->text ? strrchr(printer->text, '\n') : NULL;
    int column = (int)(newline ? strlen(newline) + 1 : printer->length + 2);
    tn_device device = tn_tensor_device(tensor);
    if (device.type != TN_DEVICE_CPU)
        print_suffix(printer, &column, "device='%s'", tn_device_text(device).text);
    if (device.type == TN_DEVICE_META || (!has_values && printer->shape.count != 1)) {
        tn_text shape = tn_dims_text(printer->shape);
        print_suffix(printer, &column, "size=(%.*s%s)", (int)strlen(shape.text) - 2, shape.text + 1,
                     printer->shape.count == 1 ? "," : "");
    }
    if (printer->dtype != (has_values ? dtype_default(dtype_category(printer->dtype)) : TN_FLOAT32))
        print_suffix(printer, &column, "dtype=torch.%s", tn_dtype_name(printer->dtype));
    if (!tn_is_leaf(tensor))
        print_suffix(printer, &column, "grad_fn=<%sBackward0>", camel_case(tn_grad_fn_name(tensor)).text);
    else if (tn_requires_grad(tensor))
        print_suffix(printer, &column, "requires_grad=True");
    const struct tensor *object = tensor_get(tensor, "print");
    if (object && object->names)
        print_names(printer, &column, object->names);
}

/* The text, which is the caller's to free; or NULL, with an error. */
static char *tensor_text(tn_tensor *tensor, const char *caller) {
    const tn_array *array = array_of(tensor, caller);
    if (!array)
        return NULL;
    struct printer printer = {.dtype = array->dtype, .shape = tn_array_shape(array)};
    errno = 0;
    printer.out = open_memstream(&printer.text, &printer.length);
    if (printer.out) {
        locale_t before = c_locale_begin();
        tn_scope scope = tn_scope_begin();
        bool meta = array->device.type == TN_DEVICE_META, has_values = !meta && array->numel > 0;
        fprintf(printer.out, "tensor(%s", has_values ? "" : meta ? "..." : "[]");
        if (has_values)
            print_values(&printer, tn_detach(tensor));
        print_suffixes(&printer, tensor, has_values);
        fputc(')', printer.out);
        tn_scope_end(scope);
        c_locale_end(before);
    }
    /* When glibc cannot enlarge the text, only errno says so. */
    if (!printer.out || fclose(printer.out) != 0 || errno == ENOMEM)
        tn_error_set(TN_ERROR_MEMORY, "%s: out of memory for the text", caller);
    if (!pending_error())
        return printer.text;
    free(printer.text);
    return NULL;
}

int64_t tn_format(tn_tensor *tensor, char *buffer, size_t size) {
    char *text = size == 0 || require_pointer(buffer, "format", "buffer") ? tensor_text(tensor, "format") : NULL;
    int64_t length = text ? (int64_t)strlen(text) : -1;
    if (buffer && size > 0)
        snprintf(buffer, size, "%s", text ? text : "");
    free(text);
    return length;
}

tn_status tn_fprint(FILE *file, tn_tensor *tensor) {
    char *text = require_pointer(file, "print", "file") ? tensor_text(tensor, "print") : NULL;
    if (text && fprintf(file, "%s\n", text) < 0)
        tn_error_set(TN_ERROR_IO, "print: cannot write: %s", strerror(errno));
    free(text);
    return pending_error();
}

tn_status tn_print(tn_tensor *tensor) {
    return tn_fprint(stdout, tensor);
}
