// FlashAttention-2's backward pass (Dao, arXiv:2307.08691, algorithm 2), in scalar arithmetic.
//
//   P = exp(S − L), from the forward pass's log-sum-exp L       dV += Pᵀ·dO
//   dS = P ∘ (dO·Vᵀ − D), where D = rowsum(dO ∘ O)              dK += dSᵀ·Q       dQ += dS·K
//
// The paper adds into dQ with atomics. Here the kernel runs twice, so that every sum has one owner:
//
//                own   own_value   other   other_value   gradient   value_gradient
//   OWNS_KEYS    K     V           Q       dO            dK         dV
//   otherwise    Q     dO          K       V             dQ
#include "nn/attention_products.glsl"

void kernel(uint group, uint lane) {
    if (!find_job(group / SLICES)) return;
    start(group, lane);
    vec4 gradient[CHUNKS][LANE_ROWS], value_gradient[CHUNKS][LANE_ROWS];
    UNROLLED(chunk, CHUNKS) UNROLLED(r, LANE_ROWS) gradient[chunk][r] = value_gradient[chunk][r] = vec4(0.0);

    uvec2 tile = first_tile();
    for (uint step = 0u; step < steps; tile = tile_after(tile, step++)) {
        // For the lane's queries, which are its columns or its rows.
        vec4 lse, lse_rests, deltas;
        UNROLLED(j, OWNS_KEYS ? 4u : LANE_ROWS) {
            uint query = OWNS_KEYS ? tile.y + part + 8u * j : own_start + down + 16u * j;
            uint i = query_index(OWNS_KEYS ? tile.x : own_head, min(query, span.y - 1u));
            lse[j] = load_log_sum_exp(i);
            lse_rests[j] = load_log_sum_exp(all_queries() + i);
            deltas[j] = load_deltas(i);
        }
        SCORES(p, load4_own, args.own_strides, load4_other, args.other_strides, tile)
        SCORES(ds, load4_own_value, args.own_value_strides, load4_other_value, args.other_value_strides, tile)
        UNROLLED(r, LANE_ROWS) {
            vec4 products = p[r];
            precise vec4 shifted = scaled4(p[r], r, tile) - (OWNS_KEYS ? lse : vec4(lse[r]));
            p[r] = exp2(shifted - (OWNS_KEYS ? lse_rests : vec4(lse_rests[r])));
            p[r] = mix(vec4(0.0), p[r], visible4(r, tile));
            vec4 factors = dropout_factors(r, tile);
            ds[r] = p[r] * (ds[r] * factors - (OWNS_KEYS ? deltas : vec4(deltas[r])));
            p[r] *= factors;
            if (HAS_SCORE_GRADIENT) UNROLLED(c, 4u) {
                Pair at = pair_at(r, c, tile);
                if (exists(at) && first_column == 0u) store_score_gradient(score_index(at), ds[r][c]);
            }
            if (CAPPED) UNROLLED(c, 4u) ds[r][c] *= cap_slope(products[c]);
        }
        ACCUMULATE(gradient, ds, load4_other, args.other_strides, tile)
        if (OWNS_KEYS) {
            ACCUMULATE(value_gradient, p, load4_other_value, args.other_value_strides, tile)
        }
    }
    STORE(store4_gradient, gradient, vec4(args.scale))
    if (OWNS_KEYS) STORE(store4_value_gradient, value_gradient, vec4(1.0))
}
