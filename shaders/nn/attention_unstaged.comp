// The forward pass of attention.comp without shared memory: online softmax, a key at a time.
const bool OWNS_KEYS = false;
#include "nn/attention_unstaged.glsl"

void kernel(uint group, uint lane) {
    if (!find_job(group, lane)) return;
    mat4 q[QUADS], o[QUADS];
    LOAD_OWN(q, load4_q, args.q_strides)
    UNROLLED(c, QUADS) o[c] = mat4(0.0);
    vec4 row_max = vec4(INITIAL_MAX), row_sum = vec4(0.0), lost = vec4(0.0);

    uint kv_head = own_head / (args.heads / args.kv_heads), end = seen_keys();
    uint k = row_start(args.k_strides, kv_head, 0u), v = row_start(args.v_strides, kv_head, 0u);
    for (uint key = 0u; key < end; ++key, k += args.k_strides[2], v += args.v_strides[2]) {
        // S = scale · Q·Kᵀ
        vec4 products = vec4(0.0);
        UNROLLED(c, QUADS) products += LOAD_QUAD(load4_k, k, c) * q[c];
        precise vec4 scores = products * (args.scale * LOG2E);
        if (CAUSAL) scores = mix(scores, vec4(MASKED), lessThan(own_four(), uvec4(key)));
        // m′ = max(m, S), P = exp(S − m′), and l and O are rescaled by exp(m − m′).
        vec4 new_max = max(row_max, scores), rescale = exp2(row_max - new_max), p = exp2(scores - new_max);
        row_max = new_max;
        // One lane adds all of a row's terms, so it carries what rounding loses (Kahan).
        precise vec4 before = row_sum * rescale, term = p + lost * rescale, after = before + term, rest = term - (after - before);
        row_sum = after;
        lost = rest;
        // O += P·V
        UNROLLED(c, QUADS) o[c] = scaled_rows(o[c], rescale) + outerProduct(LOAD_QUAD(load4_v, v, c), p);
    }

    // L = m + log l, and O /= l
    vec4 inverse;
    UNROLLED(r, 4u) {
        inverse[r] = row_sum[r] == 0.0 ? 0.0 : 1.0 / row_sum[r];
        vec2 lse = split_log_sum_exp(row_max[r], row_sum[r]);
        uint i = query_index(own_head, own_start + r);
        if (own_start + r < own_rows) UNROLLED(part, 2u) store_log_sum_exp(part * all_queries() + i, lse[part]);
    }
    UNROLLED(c, QUADS) o[c] = scaled_rows(o[c], inverse);
    STORE_OWN(store4_y, o)
}
