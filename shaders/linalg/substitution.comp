// Column-oriented forward or back substitution with a triangle of up to TEAM rows. A lane owns one row of HELD
// right-hand sides, and hands it to its team once it is solved.
#include "math.glsl"

shared float solved[WORKGROUP * HELD];

void kernel(uint group, uint lane) {
    uint row = lane % TEAM, team = (group * WORKGROUP + lane) / TEAM, chunks = ceil_div(args.columns, HELD);
    uint item = team / chunks, left = team % chunks * HELD;
    bool present = item < args.batch && row < args.rows, upper = args.upper != 0u;
    float x[HELD];
    UNROLLED(c, HELD) {
        x[c] = 0.0;
        if (!present || left + c >= args.columns) continue;
        x[c] = load_x(item * args.x_strides[0] + row * args.x_strides[1] + (left + c) * args.x_strides[2]);
        if (HAS_PRODUCT) x[c] -= load_product((item * args.rows + row) * args.columns + left + c);
    }

    uint start = item * args.triangle_strides[0] + row * args.triangle_strides[1], stride = args.triangle_strides[2];
    float diagonal = present && args.unit == 0u ? load_triangle(start + row * stride) : 1.0;
    if (!is_nan(diagonal) && diagonal == 0.0) raise_fault(FAULT_SINGULAR, 0u, item, 0u);
    uint quads = ceil_div(args.rows, 4u);
    ROLLED(q, quads) {
        uint base = 4u * (upper ? quads - 1u - q : q);
        vec4 factors = load4_triangle(start + base * stride, stride, present ? int(args.rows - base) : 0);
        if (upper) factors = factors.wzyx;
        UNROLLED(t, 4u) {
            uint k = base + (upper ? 3u - t : t), at = (lane - row + k) * HELD;
            if (row == k) UNROLLED(c, HELD) solved[at + c] = x[c] /= diagonal;
            barrier();
            if (upper ? row < k : row > k) UNROLLED(c, HELD) x[c] -= factors[t] * solved[at + c];
        }
    }
    UNROLLED(c, HELD) {
        if (present && left + c < args.columns) store_y(item * args.y_strides[0] + row * args.y_strides[1] + left + c, x[c]);
    }
}
