// FlashAttention-2's forward pass (Dao, arXiv:2307.08691, algorithm 1), in scalar arithmetic.
// Online softmax keeps a maximum m and a sum l for each query, so that the scores exist only a tile at a time.
//
// A workgroup owns OWN_TILE queries of one head, and walks over the keys. Eight lanes share up to four queries.
const bool OWNS_KEYS = false;
const uint SPLITS = 1u;
#include "nn/attention_products.glsl"

void kernel(uint group, uint lane) {
    if (!find_job(group / SLICES)) return;
    start(group, lane);
    vec4 o[CHUNKS][LANE_ROWS], row_sum[LANE_ROWS];
    // A sink is a first score whose value is zero. It enters L, so the backward pass needs nothing more.
    vec4 row_max = vec4(HAS_SINKS ? load_sinks(own_head) * LOG2E : INITIAL_MAX);
    UNROLLED(r, LANE_ROWS) {
        row_sum[r] = vec4(HAS_SINKS ? 1.0 / float(OTHER_TILE) : 0.0);
        UNROLLED(chunk, CHUNKS) o[chunk][r] = vec4(0.0);
    }

    uvec2 tile = first_tile();
    for (uint step = 0u; step < steps; tile = tile_after(tile, step++)) {
        // S = scale · Q·Kᵀ + bias
        SCORES(p, load4_q, args.q_strides, load4_k, args.k_strides, tile)
        UNROLLED(r, LANE_ROWS) p[r] = mix(vec4(MASKED), scaled4(p[r], r, tile), visible4(r, tile));
        // m′ = max(m, rowmax(S)), P = exp(S − m′), and l and O are rescaled by exp(m − m′).
        share(p);
        UNROLLED(r, LANE_ROWS) {
            float new_max = row_max[r];
            UNROLLED(quad, 8u) new_max = max(new_max, max4(shared_quad(r, quad)));
            float rescale = exp2(row_max[r] - new_max);
            row_max[r] = new_max;
            p[r] = exp2(p[r] - new_max);
            row_sum[r] = row_sum[r] * rescale + p[r];
            p[r] *= dropout_factors(r, tile);
            UNROLLED(chunk, CHUNKS) o[chunk][r] *= rescale;
        }
        // O += P·V
        ACCUMULATE(o, p, load4_v, args.v_strides, tile)
    }

    // L = m + log l, and O /= l
    share(row_sum);
    vec4 inverse;
    UNROLLED(r, LANE_ROWS) {
        float sum = 0.0;
        UNROLLED(quad, 8u) sum += sum4(shared_quad(r, quad));
        inverse[r] = sum == 0.0 ? 0.0 : 1.0 / sum;
        uint query = own_start + down + 16u * r;
        vec2 own_lse = split_log_sum_exp(row_max[r], sum);
        if (part == 0u && first_column == 0u && query < own_rows) UNROLLED(i, 2u) store_log_sum_exp(i * all_queries() + query_index(own_head, query), own_lse[i]);
    }
    STORE(store4_y, o, inverse)
}
