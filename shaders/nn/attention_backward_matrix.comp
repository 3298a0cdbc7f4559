// The backward pass on cooperative matrices. With p the probabilities, the scores' gradient is p · (dy · vᵀ − delta).
#include "nn/attention_fragments.glsl"

// The norms, the deltas and the norms' rests of the queries at hand: the own rows, or each tile's. Only a bias can
// make the rests matter beside the rounding of halves.
const uint QUERIES = OWNS_KEYS ? OTHER_TILE : OWN_TILE, QUERY_LOADS = (QUERIES + WORKGROUP - 1u) / WORKGROUP;
const uint KINDS = HAS_BIAS ? 3u : 2u;
shared vec4 per_query[KINDS * QUERIES / 4u];
vec3 next_per_query[QUERY_LOADS];

void fetch_per_query(uint lane, uvec2 tile) {
    UNROLLED(j, QUERY_LOADS) {
        uint place = j * WORKGROUP + lane, i = query_index(tile.x, tile.y + place);
        bool is_there = place < QUERIES && tile.y + place < span.y;
        next_per_query[j] = is_there ? vec3(load_norms(i), load_deltas(i), HAS_BIAS ? load_norms(all_queries() + i) : 0.0) : vec3(0.0);
    }
}

void stage_per_query(uint lane) {
    UNROLLED(j, QUERY_LOADS) UNROLLED(which, KINDS) {
        uint place = j * WORKGROUP + lane;
        if (place < QUERIES) per_query[(which * QUERIES + place) / 4u][place % 4u] = next_per_query[j][which];
    }
}

void fetch_other(uint lane, uvec2 tile) {
    FETCH_OTHER(0, load16_other, args.other_strides, tile)
    FETCH_OTHER(1, load16_other_value, args.other_value_strides, tile)
    if (OWNS_KEYS) fetch_per_query(lane, tile);
}

// The fragments of scores that share one branch for their mask. The keys of a large head leave registers for only one.
const uint BUNCH = OWNS_KEYS && HEAD > 64u ? 1u : WIDTH;

void kernel(uint group, uint lane) {
    if (!find_job(group)) return;
    start(lane);
    if (!OWNS_KEYS) {
        fetch_per_query(lane, uvec2(own_head, own_start));
        stage_per_query(lane);
    }
    LEFT own[DEEP], own_value[DEEP];
    uvec2 following = first_tile();
    UNROLLED(part, OWN_TILE / OTHER_TILE) {
        uvec2 tile = uvec2(own_head, own_start + part * OTHER_TILE);
        FETCH_OWN(0, load16_own, args.own_strides, tile)
        FETCH_OWN(1, load16_own_value, args.own_value_strides, tile)
        UNROLLED(which, 2u) stage(lane, which);
        if (part + 1u == OWN_TILE / OTHER_TILE && steps > 0u) fetch_other(lane, following);
        barrier();
        take_strip(own, FIRST, tile.y, OTHER_TILE);
        take_strip(own_value, SECOND, tile.y, OTHER_TILE);
        barrier();
    }
    SUMS gradient[DEEP], value_gradient[DEEP], norms, deltas;
    UNROLLED(d, DEEP) gradient[d] = value_gradient[d] = SUMS(0.0);
    if (!OWNS_KEYS) {
        coopMatLoad(norms, per_query, (strip - own_start) / 4u, 0u, COLUMNS);
        coopMatLoad(deltas, per_query, (QUERIES + strip - own_start) / 4u, 0u, COLUMNS);
    }

    for (uint step = 0u; step < steps; ++step) {
        UNROLLED(which, 2u) stage(lane, which);
        if (OWNS_KEYS) stage_per_query(lane);
        barrier();
        uvec2 tile = following;
        following = tile_after(tile, step);
        fetch_other(lane, following);
        bool whole = OWNS_KEYS ? all_visible(strip, MMA_M, tile.y) : all_visible(own_start, OWN_TILE, tile.y);
        UNROLLED(bunch, WIDTH / BUNCH) {
            SUMS logs[BUNCH];
            UNROLLED(i, BUNCH) {
                uint j = bunch * BUNCH + i;
                if (OWNS_KEYS) coopMatLoad(norms, per_query, j * MMA_N / 4u, 0u, ROWS);
                logs[i] = scaled(scores(own, FIRST, j), tile, j);
                if (HAS_BIAS) {
                    SUMS rests;
                    if (OWNS_KEYS) coopMatLoad(rests, per_query, (2u * QUERIES + j * MMA_N) / 4u, 0u, ROWS);
                    else coopMatLoad(rests, per_query, (2u * QUERIES + strip - own_start) / 4u, 0u, COLUMNS);
                    EACH(e, rests) {
                        precise float shifted = logs[i][e] - norms[e];
                        logs[i][e] = shifted - rests[e];
                    }
                } else {
                    logs[i] = logs[i] - norms;
                }
            }
            if (!whole) UNROLLED(i, BUNCH) hide(logs[i], tile, bunch * BUNCH + i);
            UNROLLED(i, BUNCH) {
                uint j = bunch * BUNCH + i;
                if (OWNS_KEYS) coopMatLoad(deltas, per_query, (QUERIES + j * MMA_N) / 4u, 0u, ROWS);
                SUMS p = logs[i], slopes = scores(own_value, SECOND, j), factors = SUMS(1.0);
                EACH(e, p) p[e] = exp2(p[e]);
                if (HAS_DRAW) EACH_PAIR(tile, j, factors[e] = kept(at))
                if (OWNS_KEYS) accumulate(value_gradient, p * factors, SECOND, j);
                slopes = p * (slopes * factors - deltas);
                if (HAS_SCORE_GRADIENT) EACH_PAIR(tile, j, if (exists(at)) store_score_gradient(score_index(at), slopes[e]))
                accumulate(gradient, slopes, FIRST, j);
            }
        }
        barrier();
    }
    STORE(store4_gradient, gradient, args.scale)
    if (OWNS_KEYS) STORE(store4_value_gradient, value_gradient, 1.0)
}
