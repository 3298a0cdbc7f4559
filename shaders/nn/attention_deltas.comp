// D = rowsum(dO ∘ O), with LANES lanes to a query. Heads vary fastest, since that is how results lie in memory.
#include "reduce.glsl"

void kernel(uint group, uint lane) {
    uint row = group * (WORKGROUP / LANES) + lane / LANES;
    uvec3 at = uvec3(row / args.heads / args.queries, row % args.heads, row / args.heads % args.queries);
    uint y = 0u, dy = 0u, size = at.x < args.batch ? args.size : 0u;
    UNROLLED(axis, 3u) {
        y += at[axis] * args.y_strides[axis];
        dy += at[axis] * args.dy_strides[axis];
    }
    float sum = 0.0;
    for (uint start = 4u * (lane % LANES); start < size; start += 8u * LANES) UNROLLED(j, 2u) {
        uint column = start + 4u * LANES * j;
        sum += dot(load4_y(y + column, int(size - column)), load4_dy(dy + column, int(size - column)));
    }
    sum = team_sum(sum, lane, LANES);
    if (lane % LANES == 0u && at.x < args.batch) store_deltas((at.x * args.heads + at.y) * args.queries + at.z, sum);
}
