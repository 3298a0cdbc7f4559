// The greatest element is taken off first, so no exponential overflows.
#include "tensor/rows.glsl"

void kernel(uint group, uint lane) {
    find_row(group, lane);
    HOLD(x, load4_x)
    float top = -INFINITY, sum = 0.0;
    EACH_QUAD(j) top = max(top, max4(inside(j, QUAD(x, load4_x, j), -INFINITY)));
    top = team_max(top, lane, LANES);
    EACH_QUAD(j) sum += sum4(inside(j, exp(QUAD(x, load4_x, j) - top), 0.0));
    sum = team_sum(sum, lane, LANES);

    float norm = LOGARITHM ? safe_log(sum) : 1.0 / sum;
    EACH_QUAD(j) {
        vec4 shifted = QUAD(x, load4_x, j) - top;
        store4_y(element(j), count(j), LOGARITHM ? shifted - norm : exp(shifted) * norm);
    }
}
