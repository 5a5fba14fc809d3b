/* Decodes JPEG and PNG files to RGB. Both libraries report a fault by a callback that must not return, so it jumps. */
#include "resnet.h"

#include <errno.h>
#include <png.h>
#include <setjmp.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

enum { MOST_PIXELS = 250000000 };

static tn_tensor *blank_image(const char *path, int64_t height, int64_t width, int64_t channels) {
    if (height * width > MOST_PIXELS)
        tn_error_set(TN_ERROR_IO, "%s: %lld by %lld is over the limit of %d pixels", path, (long long)width,
                     (long long)height, MOST_PIXELS);
    return tn_empty(TN_DIMS(height, width, channels), TN_UINT8, tn_cpu());
}

static uint8_t *row_of(tn_tensor *image, int64_t row) {
    return (uint8_t *)tn_data_ptr(image) + row * tn_strides(image).at[0];
}

/* ---- PNG ---- */

static void fail_png(png_structp png, const char *problem) {
    tn_error_set(TN_ERROR_IO, "%s: cannot read the PNG image: %s", (const char *)png_get_error_ptr(png),
                 feof(png_get_io_ptr(png)) ? "the file is cut off" : problem);
    png_longjmp(png, 1);
}

/* Warnings concern chunks that hold no pixels. */
static void ignore_png_warning(png_structp png, const char *warning) {
    (void)png, (void)warning;
}

static tn_tensor *decode_png(png_structp png, png_infop info, const char *path) {
    png_read_info(png, info);
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    tn_tensor *image = blank_image(path, png_get_image_height(png, info), png_get_image_width(png, info), COLOURS);
    if (!image)
        return NULL;
    for (int pass = 0; pass < passes; pass++)
        for (int64_t row = 0; row < tn_size(image, 0); row++)
            png_read_row(png, row_of(image, row), NULL);
    png_read_end(png, NULL);
    return image;
}

static tn_tensor *read_png(FILE *file, const char *path) {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, (void *)path, fail_png, ignore_png_warning);
    png_infop info = png_create_info_struct(png);
    tn_tensor *volatile image = NULL;
    if (!info) {
        tn_error_set(TN_ERROR_MEMORY, "out of memory");
    } else if (setjmp(png_jmpbuf(png)) == 0) {
        png_init_io(png, file);
        image = decode_png(png, info, path);
    }
    png_destroy_read_struct(&png, &info, NULL);
    return image;
}

/* ---- JPEG ---- */

struct jpeg_faults {
    struct jpeg_error_mgr manager;
    jmp_buf escape;
    const char *path;
};

static void fail_jpeg(j_common_ptr jpeg) {
    struct jpeg_faults *faults = (struct jpeg_faults *)jpeg->err;
    char problem[JMSG_LENGTH_MAX];
    faults->manager.format_message(jpeg, problem);
    tn_error_set(TN_ERROR_IO, "%s: cannot read the JPEG image: %s", faults->path, problem);
    longjmp(faults->escape, 1);
}

/* Where data is missing, libjpeg only warns, and makes pixels up. The warnings named here are the quirks of cameras and
   editors, which lose none. */
static void judge_jpeg_message(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                    code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless)
        fail_jpeg(jpeg);
}

/* Inks are stored as Adobe does, with 255 for none. */
static tn_tensor *from_cmyk(tn_tensor *inks) {
    tn_tensor *product =
        tn_mul(tn_to_dtype(tn_narrow(inks, 2, 0, COLOURS), TN_FLOAT32), tn_narrow(inks, 2, COLOURS, 1));
    return tn_contiguous(tn_to_dtype(tn_round(tn_div(product, tn_float(255))), TN_UINT8));
}

static tn_tensor *decode_jpeg(struct jpeg_decompress_struct *jpeg, const char *path) {
    jpeg_read_header(jpeg, TRUE);
    bool is_cmyk = jpeg->num_components == 4;
    jpeg->out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
    tn_tensor *image = blank_image(path, jpeg->image_height, jpeg->image_width, is_cmyk ? 4 : COLOURS);
    if (!image)
        return NULL;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height)
        jpeg_read_scanlines(jpeg, &(JSAMPROW){row_of(image, jpeg->output_scanline)}, 1);
    return is_cmyk ? from_cmyk(image) : image;
}

static tn_tensor *read_jpeg(FILE *file, const char *path) {
    struct jpeg_faults faults = {.path = path};
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&faults.manager)};
    faults.manager.error_exit = fail_jpeg;
    faults.manager.emit_message = judge_jpeg_message;
    tn_tensor *volatile image = NULL;
    if (setjmp(faults.escape) == 0) {
        jpeg_create_decompress(&jpeg);
        jpeg_stdio_src(&jpeg, file);
        image = decode_jpeg(&jpeg, path);
    }
    jpeg_destroy_decompress(&jpeg);
    return image;
}

tn_tensor *image_read(const char *path) {
    enum { PNG_START = 0x89, JPEG_START = 0xFF };
    FILE *file = fopen(path, "rb");
    int first = file ? ungetc(getc(file), file) : EOF;
    tn_tensor *image = NULL;
    if (!file || ferror(file))
        tn_error_set(TN_ERROR_IO, "cannot read %s: %s", path, strerror(errno));
    else if (first == PNG_START)
        image = read_png(file, path);
    else if (first == JPEG_START)
        image = read_jpeg(file, path);
    else
        tn_error_set(TN_ERROR_IO, "%s is not a JPEG or PNG image", path);
    if (file)
        fclose(file);
    return image;
}
