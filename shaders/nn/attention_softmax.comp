// P = softmax(scale · products) along each row of a chunk, and L. A team of LANES lanes owns a row, and reads it twice:
// online softmax finds its maximum and its sum in one pass.
#include "nn/attention_chunk.glsl"
#include "reduce.glsl"

vec4 scores_at(Row row, uint column) {
    precise vec4 scores = load4_products(row.start + column, int(row.seen - column)) * (args.scale * LOG2E);
    return mix(vec4(MASKED), scores, visible(row, column));
}

void kernel(uint group, uint lane) {
    uint index = group * (WORKGROUP / LANES) + lane / LANES, first = 4u * (lane % LANES);
    Row row = find_row(index);
    bool exists = index < all_rows();
    float lane_max = INITIAL_MAX, lane_sum = 0.0;
    // Two quads a trip keep more loads in flight.
    for (uint column = first; exists && column < row.seen; column += 8u * LANES) {
        vec4 a = scores_at(row, column), b = scores_at(row, column + 4u * LANES), larger = max(a, b);
        float new_max = max(lane_max, max(max(larger.x, larger.y), max(larger.z, larger.w)));
        lane_sum = lane_sum * exp2(lane_max - new_max) + dot(exp2(a - new_max) + exp2(b - new_max), vec4(1.0));
        lane_max = new_max;
    }
    float row_max = team_max(lane_max, lane, LANES), row_sum = team_sum(lane_sum * exp2(lane_max - row_max), lane, LANES);
    if (!exists) return;

    float inverse = row_sum == 0.0 ? 0.0 : 1.0 / row_sum;
    for (uint column = first; column < args.columns; column += 8u * LANES) {
        vec4 scores[2] = { scores_at(row, column), scores_at(row, column + 4u * LANES) };
        UNROLLED(j, 2u) {
            uint at = column + 4u * LANES * j;
            store4_p(row.start + at, int(args.columns - at), exp2(scores[j] - row_max) * inverse);
        }
    }
    vec2 lse = split_log_sum_exp(row_max, row_sum);
    if (first == 0u) UNROLLED(part, 2u) store_log_sum_exp(part * args.query_strides[0] + row.query, lse[part]);
}
