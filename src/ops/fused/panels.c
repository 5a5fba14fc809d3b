/* Weights as the panels of the CPU's register tile, and back. */
#include "ops/fused/fused.h"

#include <math.h>
#include <string.h>

enum { LINE_FLOATS = 16, TAPS = 3, MOST_POINTS = 6 };

static int64_t divide_up(int64_t count, int64_t step) {
    return count / step + (count % step > 0);
}

/* ---- The layout. A depthwise layer counts as one group, whose outputs each have an input of their own. ---- */

static bool is_depthwise(const struct packing *packing) {
    return packing->groups > 1 && packing->weight.at[0] == packing->groups && packing->weight.at[1] == 1;
}

static int64_t group_count(const struct packing *packing) {
    return is_depthwise(packing) ? 1 : packing->groups;
}

static int64_t group_outputs(const struct packing *packing) {
    return packing->weight.at[0] / group_count(packing);
}

/* The taps of a patch, or the points of a square. */
static int64_t place_count(const struct packing *packing) {
    int64_t points = packing->side + TAPS - 1;
    return packing->side > 1 ? points * points : dims_product(&packing->weight, 2, packing->weight.count);
}

tn_dims panels_shape(const struct packing *packing) {
    return TN_DIMS(group_count(packing) * divide_up(group_outputs(packing), packing->width),
                   place_count(packing) * packing->weight.at[1], packing->width);
}

/* ---- This machine ---- */

struct machine {
    int64_t lanes, tile_columns;
};

static struct machine this_machine(void) {
    const char *isa = tn_cpu_isa();
    if (strcmp(isa, "avx512") == 0)
        return (struct machine){16, 64};
    if (strcmp(isa, "neon") == 0)
        return (struct machine){4, 16};
    return strcmp(isa, "avx2") == 0 ? (struct machine){8, 16} : (struct machine){4, 8};
}

int64_t native_panel_width(const struct packing *packing) {
    struct machine machine = this_machine();
    int64_t whole = divide_up(group_outputs(packing), machine.lanes) * machine.lanes;
    return is_depthwise(packing) || whole < machine.tile_columns ? whole : machine.tile_columns;
}

bool allows_squares(const struct packing *packing, tn_dims stride, tn_dims dilation) {
    const tn_dims *weight = &packing->weight;
    return weight->count == 4 && weight->at[2] == TAPS && weight->at[3] == TAPS && packing->groups == 1 &&
           tn_dims_equal(stride, TN_DIMS(1, 1)) && tn_dims_equal(dilation, TN_DIMS(1, 1));
}

/* In a core's cycles: to fetch a weight from memory, and to transform a vector of one point. */
#define FETCH_CYCLES 0.5
#define TRANSFORM_CYCLES 6.0

/* Larger squares save multiplications, but have more weights to fetch, and waste more at an image's edges. */
static double cycles_for(struct packing packing, tn_dims result, int64_t side) {
    packing.side = side;
    int64_t lanes = this_machine().lanes, inputs = packing.weight.at[1];
    double squares = (double)result.at[0] * (double)(divide_up(result.at[2], side) * divide_up(result.at[3], side));
    double places = (double)place_count(&packing), vectors = (double)divide_up(packing.weight.at[0], lanes);
    double multiplying = squares * places * (double)inputs * vectors / 2;
    double fetching = places * (double)inputs * vectors * (double)lanes * FETCH_CYCLES;
    double transforming =
        side > 1 ? squares * places * ((double)divide_up(inputs, lanes) + vectors) * TRANSFORM_CYCLES : 0;
    return hypot(multiplying, fetching) + transforming;
}

int64_t fastest_side(const struct packing *packing, tn_dims result) {
    int64_t best = 1;
    for (int64_t side = 2; side <= 4 && packing->weight.at[0] >= LINE_FLOATS; side += 2)
        if (cycles_for(*packing, result, side) < cycles_for(*packing, result, best))
            best = side;
    return best;
}

/* ---- Winograd's points. kernels/cpu/loops/winograd.c has the transforms of the images that go with them. ---- */

/* Along one axis: the matrix G from taps to points, and one that gives the taps back. */
struct line_maps {
    double to_points[MOST_POINTS][TAPS], to_taps[TAPS][MOST_POINTS];
};

/* A wide square's points are the taps' polynomial at 0, 3/4, -3/4, 3/2 and -3/2, each over the product of its distances
   from the others, and then the last tap. */
static struct line_maps line_maps_for(int64_t side) {
    if (side == 2)
        return (struct line_maps){{{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}},
                                  {{1, 0, 0, 0}, {0, 1, -1, 0}, {0, 0, 0, 1}}};
    static const double places[] = {0, 0.75, -0.75, 1.5, -1.5};
    struct line_maps maps = {.to_points[5][2] = 1, .to_taps[2][5] = 1};
    for (int i = 0; i < 5; i++) {
        double distances = 1;
        for (int j = 0; j < 5; j++)
            distances *= i == j ? 1 : places[i] - places[j];
        for (int tap = 0; tap < TAPS; tap++)
            maps.to_points[i][tap] = pow(places[i], tap) / distances;
    }
    maps.to_taps[0][0] = 1 / maps.to_points[0][0];
    maps.to_taps[1][1] = 0.5 / maps.to_points[1][1];
    maps.to_taps[1][2] = -maps.to_taps[1][1];
    return maps;
}

/* Maps [outputs, places, inputs] along both axes of its places. */
static tn_tensor *map_squares(tn_tensor *squares, int64_t side, bool to_points) {
    struct line_maps maps = line_maps_for(side);
    int64_t points = side + TAPS - 1, to = to_points ? points : TAPS, from = to_points ? TAPS : points;
    double both[MOST_POINTS * MOST_POINTS * TAPS * TAPS];
    for (int64_t i = 0; i < to * to; i++) {
        const double *down = to_points ? maps.to_points[i / to] : maps.to_taps[i / to];
        const double *across = to_points ? maps.to_points[i % to] : maps.to_taps[i % to];
        for (int64_t j = 0; j < from * from; j++)
            both[i * from * from + j] = down[j / from] * across[j % from];
    }
    tn_tensor *matrix = tn_from_data(both, TN_DIMS(to * to, from * from), TN_FLOAT64, tn_tensor_device(squares));
    return tn_matmul(tn_to_dtype(matrix, tn_tensor_dtype(squares)), squares);
}

/* ---- Packing ---- */

tn_tensor *pack_panels(const struct packing *packing, tn_tensor *weight) {
    tn_scope scope = tn_scope_begin();
    tn_dims shape = panels_shape(packing);
    int64_t groups = group_count(packing), outputs = group_outputs(packing);
    tn_tensor *terms = tn_transpose(tn_reshape(weight, TN_DIMS(groups * outputs, packing->weight.at[1], -1)), 1, 2);
    if (packing->side > 1)
        terms = map_squares(terms, packing->side, true);
    terms = tn_reshape(terms, TN_DIMS(groups, outputs, shape.at[1]));
    if (outputs % packing->width != 0)
        terms = tn_pad(terms, TN_DIMS(0, 0, 0, packing->width - outputs % packing->width), TN_PAD_CONSTANT, 0);
    tn_tensor *panels = tn_transpose(tn_reshape(terms, TN_DIMS(shape.at[0], shape.at[2], shape.at[1])), 1, 2);
    return tn_scope_end_with(scope, tn_clone_with(panels, TN_CONTIGUOUS_FORMAT));
}

tn_tensor *unpack_panels(const struct packing *packing, tn_tensor *panels) {
    const tn_dims *weight = &packing->weight;
    int64_t places = place_count(packing);
    tn_tensor *terms =
        tn_reshape(tn_transpose(panels, 1, 2), TN_DIMS(group_count(packing), -1, places * weight->at[1]));
    terms = tn_reshape(tn_narrow(terms, 1, 0, group_outputs(packing)), TN_DIMS(weight->at[0], places, weight->at[1]));
    if (packing->side > 1)
        terms = map_squares(terms, packing->side, false);
    return tn_reshape(tn_transpose(terms, 1, 2), *weight);
}
