// The baseline's forward pass: a running maximum and sum for each query, to which its result is rescaled.
const bool OWNS_KEYS = false;
#include "nn/attention_products.glsl"

void kernel(uint group, uint lane) {
    if (!find_job(group)) return;
    seed_dropout();
    down = lane / 8u;
    part = lane % 8u;
    vec4 y[CHUNKS][4], sums[4];
    vec4 top = vec4(NO_SCORE);
    UNROLLED(r, 4u) {
        sums[r] = vec4(0.0);
        UNROLLED(chunk, CHUNKS) y[chunk][r] = vec4(0.0);
    }

    uvec2 tile = first_tile();
    for (uint step = 0u; step < steps; tile = tile_after(tile, step++)) {
        SCORES(p, load4_q, args.q_strides, load4_k, args.k_strides, tile)
        UNROLLED(r, 4u) p[r] = mix(vec4(HIDDEN), scaled4(p[r], r, tile), visible4(r, tile));
        share(p);
        UNROLLED(r, 4u) {
            float next = top[r];
            UNROLLED(quad, 8u) next = max(next, max4(shared_quad(r, quad)));
            float fade = exp2(top[r] - next);
            top[r] = next;
            p[r] = exp2(p[r] - next);
            sums[r] = sums[r] * fade + p[r];
            p[r] *= kept4(r, tile);
            UNROLLED(chunk, CHUNKS) y[chunk][r] *= fade;
        }
        ACCUMULATE(y, p, load4_v, args.v_strides, tile)
    }

    share(sums);
    vec4 inverse;
    UNROLLED(r, 4u) {
        float sum = 0.0;
        UNROLLED(quad, 8u) sum += sum4(shared_quad(r, quad));
        inverse[r] = sum == 0.0 ? 0.0 : 1.0 / sum;
        uint query = own_start + down + 16u * r;
        vec2 norm = split_log_sum_exp(top[r], sum);
        if (part == 0u && query < own_rows) UNROLLED(i, 2u) store_norms(i * all_queries() + query_index(own_head, query), norm[i]);
    }
    STORE(store4_y, y, inverse[r])
}
