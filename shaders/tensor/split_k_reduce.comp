// The second half of split-K: LANES lanes add up four elements over all the splits, in a fixed order, and one of them
// applies the epilogue.
#include "reduce.glsl"
#include "tensor/matmul_epilogue.glsl"

void kernel(uint group, uint lane) {
    uint row_quads = (args.n + 3u) / 4u, quad = group * (WORKGROUP / LANES) + lane / LANES;
    uint row = quad / row_quads, column = quad % row_quads * 4u, i = row * args.n + column;
    int count = row < args.rows ? int(args.n - column) : 0;
    Extras extras = load_extras(i, column, 1u, count);
    vec4 sum = vec4(0.0);
    for (uint start = lane % LANES; start < args.split_k; start += 8u * LANES) UNROLLED(j, 8u) {
        uint split = start + j * LANES;
        sum += load4_partials(split * args.rows * args.n + i, split < args.split_k ? count : 0);
    }
    UNROLLED(c, 4u) sum[c] = team_sum(sum[c], lane, LANES);
    if (lane % LANES == 0u) epilogue(i, 1u, count, sum, extras);
}
