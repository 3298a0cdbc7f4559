// The greatest element is taken off first, so no exponential overflows.
#include "tensor/rows.glsl"

vec4 load_score(uint i, int count) {
    if (!HAS_MASK) return load4_x(i, count);
    uvec4 kept = load4_mask(row % args.mask_rows * args.width + i - row_start, count);
    return mix(vec4(-INFINITY), args.scale * load4_x(i, count), bvec4(kept));
}

void kernel(uint group, uint lane) {
    find_row(group, lane);
    HOLD(x, load_score)
    float top = HAS_MASK ? LOWEST : -INFINITY, sum = 0.0;
    EACH_QUAD(j) top = max(top, max4(inside(j, QUAD(x, load_score, j), -INFINITY)));
    top = team_max(top, lane, LANES);
    EACH_QUAD(j) sum += sum4(inside(j, exp(QUAD(x, load_score, j) - top), 0.0));
    sum = team_sum(sum, lane, LANES);

    float norm = LOGARITHM ? safe_log(sum) : HAS_MASK && sum == 0.0 ? 0.0 : 1.0 / sum;
    EACH_QUAD(j) {
        vec4 shifted = QUAD(x, load_score, j) - top;
        store4_y(element(j), count(j), LOGARITHM ? shifted - norm : exp(shifted) * norm);
    }
}
