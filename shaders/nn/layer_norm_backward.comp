// With n the normalised row and g = dy · weight: dx = scale · (g − mean(g) − n · mean(g · n)).
#include "tensor/rows.glsl"

vec4 load_weighted(uint i, int count) {
    return load4_dy(i, count) * (HAS_WEIGHT ? load4_weight(i - row_start, count) : vec4(1.0));
}

vec4 load_other(uint i, int count) { return HAS_GATHERED ? load4_gathered(i, count) : vec4(0.0); }

void kernel(uint group, uint lane) {
    find_row(group, lane);
    uint own = 2u * min(row, args.rows - 1u);
    float mean = load_moments(own), scale = load_moments(own + 1u);
    HOLD(x, load4_x)
    HOLD(g, load_weighted)
    HOLD(gathered, load_other)
    float sum = 0.0, product = 0.0;
    EACH_QUAD(j) {
        vec4 weighted = QUAD(g, load_weighted, j);
        sum += sum4(weighted);
        product += dot(weighted, (QUAD(x, load4_x, j) - mean) * scale);
    }
    sum = SCALING == SCALING_LAYER ? team_sum(sum, lane, LANES) / float(args.width) : 0.0;
    product = team_sum(product, lane, LANES);
    // A row shorter than eps was divided by that constant. The margin allows for a division's two ulps.
    if (SCALING == SCALING_LENGTH) product = scale * args.eps > 0.999999 ? 0.0 : product;
    else product /= float(args.width);
    EACH_QUAD(j) {
        vec4 normalised = (QUAD(x, load4_x, j) - mean) * scale;
        vec4 dx = scale * (QUAD(g, load_weighted, j) - sum - normalised * product);
        store4_dx(element(j), count(j), HAS_GATHERED ? dx + QUAD(gathered, load_other, j) : dx);
    }
}
