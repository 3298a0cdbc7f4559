// The baseline's backward pass. With p the probabilities, the scores' gradient is p · (dy · vᵀ − delta).
#include "nn/attention_products.glsl"

void kernel(uint group, uint lane) {
    if (!find_job(group)) return;
    seed_dropout();
    down = lane / 8u;
    part = lane % 8u;
    vec4 gradient[CHUNKS][4], value_gradient[CHUNKS][4];
    UNROLLED(chunk, CHUNKS) UNROLLED(r, 4u) gradient[chunk][r] = value_gradient[chunk][r] = vec4(0.0);

    uvec2 tile = first_tile();
    for (uint step = 0u; step < steps; tile = tile_after(tile, step++)) {
        // For the lane's four queries, which are its columns or its rows.
        vec4 norms, norm_rests, deltas;
        UNROLLED(j, 4u) {
            uint query = OWNS_KEYS ? tile.y + part + 8u * j : own_start + down + 16u * j;
            uint i = query_index(OWNS_KEYS ? tile.x : own_head, min(query, span.y - 1u));
            norms[j] = load_norms(i);
            norm_rests[j] = load_norms(all_queries() + i);
            deltas[j] = load_deltas(i);
        }
        SCORES(p, load4_own, args.own_strides, load4_other, args.other_strides, tile)
        SCORES(slopes, load4_own_value, args.own_value_strides, load4_other_value, args.other_value_strides, tile)
        UNROLLED(r, 4u) {
            precise vec4 shifted = scaled4(p[r], r, tile) - (OWNS_KEYS ? norms : vec4(norms[r]));
            p[r] = exp2(shifted - (OWNS_KEYS ? norm_rests : vec4(norm_rests[r])));
            p[r] = mix(vec4(0.0), p[r], visible4(r, tile));
            vec4 factors = kept4(r, tile);
            slopes[r] = p[r] * (slopes[r] * factors - (OWNS_KEYS ? deltas : vec4(deltas[r])));
            p[r] *= factors;
            if (HAS_SCORE_GRADIENT) UNROLLED(c, 4u) {
                Pair at = pair_at(r, c, tile);
                if (exists(at)) store_score_gradient(score_index(at), slopes[r][c]);
            }
        }
        ACCUMULATE(gradient, slopes, load4_other, args.other_strides, tile)
        if (OWNS_KEYS) {
            ACCUMULATE(value_gradient, p, load4_other_value, args.other_value_strides, tile)
        }
    }
    STORE(store4_gradient, gradient, args.scale)
    if (OWNS_KEYS) STORE(store4_value_gradient, value_gradient, 1.0)
}
