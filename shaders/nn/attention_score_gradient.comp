// P = exp(S − L) and dS = P ∘ (dP − D) for a chunk, four scores to a lane. The scale is left out of dS, which in f16
// has no range to spare.
#include "nn/attention_chunk.glsl"

void kernel(uint group, uint lane) {
    uint i = 4u * (group * WORKGROUP + lane), index = i / args.columns, column = i % args.columns;
    if (index >= all_rows()) return;
    Row row = find_row(index);
    int seen = int(row.seen - column);
    vec4 products = load4_products(i, seen), dp = load4_dp(i, seen);
    vec4 lse = vec4(load_log_sum_exp(row.query)), rest = vec4(load_log_sum_exp(args.query_strides[0] + row.query));
    vec4 p = probabilities(products, args.scale, lse, rest), ds = p * (dp - load_deltas(row.query));
    if (HAS_P) store4_p(i, 4, mix(vec4(0.0), p, visible(row, column)));
    store4_ds(i, 4, mix(vec4(0.0), ds, visible(row, column)));
}
