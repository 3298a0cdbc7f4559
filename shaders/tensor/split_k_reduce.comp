// The second half of split-K: a lane adds up four elements over all the splits, in order, and applies the epilogue.
#include "tensor/matmul_epilogue.glsl"

void kernel(uint group, uint lane) {
    uint row_quads = (args.n + 3u) / 4u, quad = group * WORKGROUP + lane;
    uint row = quad / row_quads, column = quad % row_quads * 4u, i = row * args.n + column;
    if (row >= args.rows) return;
    int count = int(args.n - column);
    Extras extras = load_extras(i, column, 1u, count);
    vec4 sum = vec4(0.0);
    for (uint start = 0u; start < args.split_k; start += 8u) {
        UNROLLED(j, 8u) sum += load4_partials((start + j) * args.rows * args.n + i, start + j < args.split_k ? count : 0);
    }
    epilogue(i, 1u, count, sum, extras);
}
