// FlashAttention-2's backward pass (Dao, arXiv:2307.08691, algorithm 2), on cooperative matrices.
//
//   P = exp(S − L), from the forward pass's log-sum-exp L       dV += Pᵀ·dO
//   dS = P ∘ (dO·Vᵀ − D), where D = rowsum(dO ∘ O)              dK += dSᵀ·Q       dQ += dS·K
//
// The paper adds into dQ with atomics. Here the kernel runs twice, so that every sum has one owner:
//
//                own   own_value   other   other_value   gradient   value_gradient
//   OWNS_KEYS    K     V           Q       dO            dK         dV
//   otherwise    Q     dO          K       V             dQ
#include "nn/attention_fragments.glsl"

// L, D and the rounding error of L, for the queries at hand: the own rows, or each tile's. Only a bias can
// make that error matter beside the rounding of halves.
const uint QUERIES = OWNS_KEYS ? OTHER_TILE : OWN_TILE, QUERY_LOADS = (QUERIES + WORKGROUP - 1u) / WORKGROUP;
const uint KINDS = HAS_BIAS ? 3u : 2u;
shared vec4 per_query[KINDS * QUERIES / 4u];
vec3 next_per_query[QUERY_LOADS];

void fetch_per_query(uint lane, uvec2 tile) {
    UNROLLED(j, QUERY_LOADS) {
        uint place = j * WORKGROUP + lane, i = query_index(tile.x, tile.y + place);
        bool is_there = place < QUERIES && tile.y + place < span.y;
        next_per_query[j] = is_there ? vec3(load_log_sum_exp(i), load_deltas(i), HAS_BIAS ? load_log_sum_exp(all_queries() + i) : 0.0) : vec3(0.0);
    }
}

void stage_per_query(uint lane) {
    UNROLLED(j, QUERY_LOADS) UNROLLED(which, KINDS) {
        uint place = j * WORKGROUP + lane;
        if (place < QUERIES) per_query[(which * QUERIES + place) / 4u][place % 4u] = next_per_query[j][which];
    }
}

void fetch_other(uint lane, uvec2 tile) {
    FETCH_OTHER(lane, 0, load16_other, args.other_strides, tile)
    FETCH_OTHER(lane, 1, load16_other_value, args.other_value_strides, tile)
    if (OWNS_KEYS) fetch_per_query(lane, tile);
}

// One kind of `per_query` as a fragment: of strip `s` of the own queries, or of a tile's fragment `j`.
void load_per_query(out ACCUMULATOR values, const uint kind, const uint s, uint j) {
    if (OWNS_KEYS) coopMatLoad(values, per_query, (kind * QUERIES + j * MMA_N) / 4u, 0u, ROWS);
    else coopMatLoad(values, per_query, (kind * QUERIES + strip(s) - own_start) / 4u, 0u, COLUMNS);
}

// The fragments of scores that share one branch for their mask. Many keys' rows leave registers for only one.
const bool IS_CROWDED = STRIPS * HEAD > 64u;
const uint BUNCH = OWNS_KEYS && IS_CROWDED ? 1u : TILE_FRAGMENTS;
// Which element has an element's L and D.
#define OF_QUERY(e) (!KNOWN_LAYOUT ? e : OWNS_KEYS ? e & 3 : e & 4)

void kernel(uint group, uint lane) {
    if (!find_job(group / SLICES)) return;
    start(group, lane);
    if (!OWNS_KEYS) {
        fetch_per_query(lane, uvec2(own_head, own_start));
        stage_per_query(lane);
    }
    FRAGMENT_A own[STRIPS][HEAD_FRAGMENTS], own_value[STRIPS][HEAD_FRAGMENTS];
    uvec2 next_tile = first_tile();
    UNROLLED(part, OWN_TILE / OTHER_TILE) {
        uvec2 tile = uvec2(own_head, own_start + part * OTHER_TILE);
        FETCH_OWN(lane, 0, load16_own, args.own_strides, tile)
        FETCH_OWN(lane, 1, load16_own_value, args.own_value_strides, tile)
        UNROLLED(which, 2u) stage(lane, which);
        if (part + 1u == OWN_TILE / OTHER_TILE && steps > 0u) fetch_other(lane, next_tile);
        barrier();
        take_strips(own, FIRST, tile.y, OTHER_TILE);
        take_strips(own_value, SECOND, tile.y, OTHER_TILE);
        barrier();
    }
    ACCUMULATOR gradient[STRIPS][RESULT_FRAGMENTS], value_gradient[STRIPS][RESULT_FRAGMENTS], lse[STRIPS], deltas[STRIPS];
    EACH_STRIP(s) {
        UNROLLED(d, RESULT_FRAGMENTS) gradient[s][d] = value_gradient[s][d] = ACCUMULATOR(0.0);
        if (!OWNS_KEYS) load_per_query(lse[s], 0u, s, 0u);
        if (!OWNS_KEYS) load_per_query(deltas[s], 1u, s, 0u);
    }

    for (uint step = 0u; step < steps; ++step) {
        UNROLLED(which, 2u) stage(lane, which);
        if (OWNS_KEYS) stage_per_query(lane);
        barrier();
        uvec2 tile = next_tile;
        next_tile = tile_after(tile, step);
        fetch_other(lane, next_tile);
        bool whole = OWNS_KEYS ? all_visible(first_row, STRIPS * MMA_M, tile.y) : all_visible(own_start, OWN_TILE, tile.y);
        UNROLLED(bunch, TILE_FRAGMENTS / BUNCH) {
            // S − L
            ACCUMULATOR log_p[BUNCH][STRIPS], products[BUNCH][STRIPS];
            UNROLLED(i, BUNCH) {
                uint j = bunch * BUNCH + i;
                if (OWNS_KEYS) load_per_query(lse[0], 0u, 0u, j);
                scores(products[i], own, FIRST, j);
                EACH_STRIP(s) {
                    ACCUMULATOR score = scaled(products[i][s], s, tile, j), rests;
                    if (HAS_BIAS) load_per_query(rests, 2u, s, j);
                    EACH(e, score) if (HAS_BIAS) {
                        precise float shifted = score[e] - lse[OWNS_KEYS ? 0u : s][OF_QUERY(e)];
                        log_p[i][s][e] = shifted - rests[OF_QUERY(e)];
                    } else {
                        log_p[i][s][e] = (CAPPED ? score[e] : products[i][s][e] * score_factor()) - lse[OWNS_KEYS ? 0u : s][OF_QUERY(e)];
                    }
                }
            }
            if (!whole) EACH_STRIP(s) UNROLLED(i, BUNCH) apply_mask(log_p[i][s], s, tile, bunch * BUNCH + i);
            UNROLLED(i, BUNCH) {
                uint j = bunch * BUNCH + i;
                if (OWNS_KEYS) load_per_query(deltas[0], 1u, 0u, j);
                ACCUMULATOR kept[STRIPS], ds[STRIPS];
                scores(ds, own_value, SECOND, j);
                EACH_STRIP(s) {
                    ACCUMULATOR factors = ACCUMULATOR(1.0);
                    if (HAS_DRAW) EACH_PAIR(e, at, s, tile, j, factors[e] = dropout_factor(at))
                    EACH(e, factors) {
                        float p = exp2(log_p[i][s][e]);
                        kept[s][e] = p * factors[e];
                        ds[s][e] = p * (ds[s][e] * factors[e] - deltas[OWNS_KEYS ? 0u : s][OF_QUERY(e)]);
                    }
                    if (HAS_SCORE_GRADIENT) {
                        EACH_PAIR(e, at, s, tile, j, if (exists(at) && first_column == 0u) store_score_gradient(score_index(at), ds[s][e]))
                    }
                    if (CAPPED) EACH(e, factors) ds[s][e] *= cap_slope(products[i][s][e]);
                }
                if (OWNS_KEYS) accumulate(value_gradient, kept, SECOND, j);
                accumulate(gradient, ds, FIRST, j);
            }
        }
        barrier();
    }
    STORE(store4_gradient, gradient, args.scale)
    if (OWNS_KEYS) { STORE(store4_value_gradient, value_gradient, 1.0) }
}
