// The variance is a second pass over the centred row: one pass would lose it beside a large mean.
#include "tensor/rows.glsl"

void kernel(uint group, uint lane) {
    find_row(group, lane);
    HOLD(x, load4_x)
    float mean = 0.0, squares = 0.0;
    if (SCALING == SCALING_LAYER) {
        EACH_QUAD(j) mean += sum4(QUAD(x, load4_x, j));
        mean = team_sum(mean, lane, LANES) / float(args.width);
    }
    EACH_QUAD(j) {
        vec4 centred = inside(j, QUAD(x, load4_x, j) - mean, 0.0);
        squares += dot(centred, centred);
    }
    squares = team_sum(squares, lane, LANES);
    float scale = SCALING == SCALING_LENGTH ? 1.0 / max_or_nan(sqrt(squares), args.eps)
                                          : inversesqrt(squares / float(args.width) + args.eps);
    if (row_place == 0u && row < args.rows) {
        store_moments(2u * row, mean);
        store_moments(2u * row + 1u, scale);
    }
    EACH_QUAD(j) {
        vec4 y = (QUAD(x, load4_x, j) - mean) * scale;
        if (HAS_WEIGHT) y *= load4_weight(column(j), count(j));
        if (HAS_BIAS) y += load4_bias(column(j), count(j));
        store4_y(element(j), count(j), y);
    }
}
