#include "tensor/rows.glsl"

void kernel(uint group, uint lane) {
    find_row(group, lane);
    HOLD(y, load4_y)
    HOLD(dy, load4_dy)
    float sum = 0.0;
    EACH_QUAD(j) sum += sum4(QUAD(dy, load4_dy, j) * (LOGARITHM ? vec4(1.0) : QUAD(y, load4_y, j)));
    sum = team_sum(sum, lane, LANES);
    EACH_QUAD(j) {
        vec4 result = QUAD(y, load4_y, j), slope = QUAD(dy, load4_dy, j);
        store4_dx(element(j), count(j), LOGARITHM ? slope - exp(result) * sum : args.scale * result * (slope - sum));
    }
}
