// A thin product whose w runs along k. A team of LANES lanes owns TILE_ROWS rows of 4 columns, and its lanes share out k.
#include "reduce.glsl"
#include "tensor/gemv.glsl"

const uint IN_FLIGHT = TILE_ROWS > 2u ? 2u : 4u;

void kernel(uint group, uint lane) {
    uint team = group * (WORKGROUP / LANES) + lane / LANES, quads = ceil_div(args.columns, 4u), column = team % quads * 4u;
    bool exists = find_job(team / quads);
    vec4 accumulator[TILE_ROWS];
    UNROLLED(r, TILE_ROWS) accumulator[r] = vec4(0.0);
    for (uint start = k_begin + 4u * (lane % LANES); start < k_end; start += 4u * LANES * IN_FLIGHT) {
        mat4 w[IN_FLIGHT];
        UNROLLED(j, IN_FLIGHT) UNROLLED(c, 4u) {
            uint k = start + 4u * LANES * j;
            w[j][c] = load4_w(w_start + (column + c) * args.w_strides[0] + k, column + c < args.columns ? int(k_end - k) : 0);
        }
        UNROLLED(j, IN_FLIGHT) UNROLLED(r, TILE_ROWS) {
            uint k = start + 4u * LANES * j;
            accumulator[r] += load4_x(x_row(r) + k, int(k_end - k)) * w[j];
        }
    }
    UNROLLED(r, TILE_ROWS) UNROLLED(c, 4u) accumulator[r][c] = team_sum(accumulator[r][c], lane, LANES);
    // Element by element, since `WIDE` speaks of k here.
    for (uint i = lane % LANES; exists && i < 4u * TILE_ROWS; i += LANES) {
        float sum = 0.0;
        UNROLLED(r, TILE_ROWS) UNROLLED(c, 4u) sum = i == 4u * r + c ? accumulator[r][c] : sum;
        if (column + i % 4u < args.columns) store_element(first_row + i / 4u, column + i % 4u, sum);
    }
}
