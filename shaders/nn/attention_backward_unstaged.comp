// The two passes of attention_backward.comp, with the same buffers, without shared memory.
#include "nn/attention_unstaged.glsl"

// L in its two parts, and D.
vec3 query_terms(uint head, uint query) {
    uint i = query_index(head, query);
    return vec3(load_log_sum_exp(i), load_log_sum_exp(all_queries() + i), load_deltas(i));
}

void kernel(uint group, uint lane) {
    if (!find_job(group, lane)) return;
    mat4 own[QUADS], own_value[QUADS], gradient[QUADS], value_gradient[QUADS];
    LOAD_OWN(own, load4_own, args.own_strides)
    LOAD_OWN(own_value, load4_own_value, args.own_value_strides)
    UNROLLED(c, QUADS) gradient[c] = value_gradient[c] = mat4(0.0);
    vec4 lse, lse_rests, deltas;
    if (!OWNS_KEYS) UNROLLED(r, 4u) {
        vec3 terms = query_terms(own_head, min(own_start + r, own_rows - 1u));
        lse[r] = terms.x, lse_rests[r] = terms.y, deltas[r] = terms.z;
    }

    // Keys meet the queries of every head of their group.
    uint sharing = args.heads / args.kv_heads, first_head = OWNS_KEYS ? own_head * sharing : own_head / sharing;
    uint first = OWNS_KEYS && CAUSAL ? min(own_start, args.queries) : 0u;
    uint rows = (OWNS_KEYS ? args.queries : seen_keys()) - first, steps = OWNS_KEYS ? sharing * rows : rows;
    uint head = first_head, row = first;
    for (uint step = 0u; step < steps; ++step) {
        if (OWNS_KEYS) {
            vec3 terms = query_terms(head, row);
            lse = terms.xxxx, lse_rests = terms.yyyy, deltas = terms.zzzz;
        }
        uint start = row_start(args.other_strides, head, row), value_start = row_start(args.other_value_strides, head, row);
        vec4 other[QUADS], other_value[QUADS], products = vec4(0.0), dp = vec4(0.0);
        UNROLLED(c, QUADS) {
            other[c] = LOAD_QUAD(load4_other, start, c);
            other_value[c] = LOAD_QUAD(load4_other_value, value_start, c);
            products += other[c] * own[c];
            dp += other_value[c] * own_value[c];
        }
        // P = exp(S − L), and dS = P ∘ (dO·Vᵀ − D)
        vec4 p = probabilities(products, args.scale, lse, lse_rests);
        if (CAUSAL) p = mix(p, vec4(0.0), OWNS_KEYS ? greaterThan(own_four(), uvec4(row)) : lessThan(own_four(), uvec4(row)));
        vec4 ds = p * (dp - deltas) * args.scale;
        UNROLLED(c, QUADS) {
            gradient[c] += outerProduct(other[c], ds);
            if (OWNS_KEYS) value_gradient[c] += outerProduct(other_value[c], p);
        }
        if (++row == first + rows) row = first, ++head;
    }
    STORE_OWN(store4_gradient, gradient)
    if (OWNS_KEYS) STORE_OWN(store4_value_gradient, value_gradient)
}
