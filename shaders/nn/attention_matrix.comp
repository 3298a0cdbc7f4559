// FlashAttention-2's forward pass (Dao, arXiv:2307.08691, algorithm 1), on cooperative matrices.
// Online softmax keeps a maximum m and a sum l for each query, so that the scores exist only a tile at a time.
//
// A workgroup owns OWN_TILE queries of one head, and walks over the keys. A subgroup holds its rows of Q and O in
// registers, and all share the tiles of K and V in shared memory.
const bool OWNS_KEYS = false;
const uint SPLITS = 1u;
#include "nn/attention_fragments.glsl"

float add(const in float a, const in float b) { return a + b; }

// Each row's maximum or sum, in each element OF_ROW.
ACCUMULATOR reduce_rows(ACCUMULATOR fragment, const bool sum) {
    if (KNOWN_LAYOUT) {
        // Four neighbouring lanes share a row.
        UNROLLED(h, 2u) UNROLLED(i, 2u) {
            float other = subgroupShuffleXor(fragment[4u * h], 1u << i);
            fragment[4u * h] = sum ? fragment[4u * h] + other : max(fragment[4u * h], other);
        }
        return fragment;
    }
    spill(fragment);
    EACH_OF_SUBGROUP(row, MMA_M) {
        vec4 quads = spilled(row, 0u);
        UNROLLED(quad, MMA_N / 4u - 1u) quads = sum ? quads + spilled(row, quad + 1u) : max(quads, spilled(row, quad + 1u));
        vec4 folded = vec4(sum ? sum4(quads) : max4(quads));
        UNROLLED(quad, MMA_N / 4u) scratch[own_scratch + row * SCRATCH_PITCH + quad] = floatBitsToUint(folded);
    }
    subgroupBarrier();
    coopMatLoad(fragment, scratch, own_scratch, SCRATCH_PITCH, ROWS);
    return fragment;
}

// The queries come through both tiles at once, where there are enough.
const uint PARTS = OWN_TILE / OTHER_TILE, AT_ONCE = PARTS % 2u == 0u ? 2u : 1u;

void kernel(uint group, uint lane) {
    if (!find_job(group / SLICES)) return;
    start(group, lane);
    FRAGMENT_A q[STRIPS][HEAD_FRAGMENTS];
    uvec2 next_tile = first_tile();
    UNROLLED(trip, PARTS / AT_ONCE) {
        uint first = own_start + trip * AT_ONCE * OTHER_TILE;
        UNROLLED(which, AT_ONCE) {
            uvec2 tile = uvec2(own_head, first + which * OTHER_TILE);
            FETCH_OWN(lane, which, load16_q, args.q_strides, tile)
        }
        UNROLLED(which, AT_ONCE) stage(lane, which);
        if (trip + 1u == PARTS / AT_ONCE && steps > 0u) FETCH_OTHER(lane, 0, load16_k, args.k_strides, next_tile)
        barrier();
        take_strips(q, FIRST, first, AT_ONCE * OTHER_TILE);
        barrier();
    }
    // A sink is a first score whose value is zero. It enters L, so the backward pass needs nothing more.
    ACCUMULATOR o[STRIPS][RESULT_FRAGMENTS], row_max[STRIPS], row_sum[STRIPS];
    EACH_STRIP(s) {
        row_max[s] = ACCUMULATOR(HAS_SINKS ? load_sinks(own_head) * LOG2E : INITIAL_MAX);
        row_sum[s] = ACCUMULATOR(HAS_SINKS ? 1.0 / float(KNOWN_LAYOUT ? 4u : MMA_N) : 0.0);
        UNROLLED(d, RESULT_FRAGMENTS) o[s][d] = ACCUMULATOR(0.0);
    }

    // The values arrive while the keys are in use and the next keys while the values are, so they share registers.
    if (steps > 0u) stage(lane, 0u);
    barrier();
    for (uint step = 0u; step < steps; ++step) {
        uvec2 tile = next_tile;
        next_tile = tile_after(tile, step);
        FETCH_OTHER(lane, 1, load16_v, args.v_strides, tile)
        // S = scale · Q·Kᵀ + bias
        ACCUMULATOR p[TILE_FRAGMENTS][STRIPS];
        UNROLLED(j, TILE_FRAGMENTS) scores(p[j], q, FIRST, j);
        EACH_STRIP(s) UNROLLED(j, TILE_FRAGMENTS) p[j][s] = scaled(p[j][s], s, tile, j);
        if (!all_visible(own_start, OWN_TILE, tile.y)) EACH_STRIP(s) UNROLLED(j, TILE_FRAGMENTS) apply_mask(p[j][s], s, tile, j);
        EACH_STRIP(s) {
            // m′ = max(m, rowmax(S))
            ACCUMULATOR new_max = row_max[s], rescale;
            UNROLLED(j, TILE_FRAGMENTS) EACH(e, new_max) new_max[OF_ROW(e)] = max(new_max[OF_ROW(e)], p[j][s][e]);
            new_max = reduce_rows(new_max, false);
            // l and O are rescaled by exp(m − m′).
            EACH(e, new_max) rescale[e] = exp2(row_max[s][OF_ROW(e)] - new_max[OF_ROW(e)]);
            row_max[s] = new_max;
            row_sum[s] = row_sum[s] * rescale;
            UNROLLED(d, RESULT_FRAGMENTS) o[s][d] = o[s][d] * rescale;
        }
        stage(lane, 1u);
        barrier();
        FETCH_OTHER(lane, 0, load16_k, args.k_strides, next_tile)
        // P = exp(S − m′), l += rowsum(P), O += P·V
        UNROLLED(j, TILE_FRAGMENTS) {
            EACH_STRIP(s) {
                EACH(e, p[j][s]) {
                    p[j][s][e] = exp2(p[j][s][e] - row_max[s][OF_ROW(e)]);
                    row_sum[s][OF_ROW(e)] += p[j][s][e];
                }
                if (HAS_DRAW) EACH_PAIR(e, at, s, tile, j, p[j][s][e] *= dropout_factor(at))
            }
            accumulate(o, p[j], SECOND, j, true);
        }
        stage(lane, 0u);
        barrier();
    }

    // L = m + log l, and O /= l
    EACH_STRIP(s) {
        row_sum[s] = reduce_rows(row_sum[s], true);
        ACCUMULATOR lse[2], inverse;
        EACH(e, inverse) {
            float sum = row_sum[s][OF_ROW(e)];
            vec2 own_lse = split_log_sum_exp(row_max[s][OF_ROW(e)], sum);
            UNROLLED(i, 2u) lse[i][e] = own_lse[i];
            inverse[e] = sum == 0.0 ? 0.0 : 1.0 / sum;
        }
        UNROLLED(d, RESULT_FRAGMENTS) o[s][d] = o[s][d] * inverse;
        UNROLLED(i, 2u) {
            if (i == 0u || HAS_BIAS) spill(lse[i]);
            EACH_OF_SUBGROUP(row, MMA_M) if (strip(s) + row < own_rows && first_column == 0u) {
                store_log_sum_exp(i * all_queries() + query_index(own_head, strip(s) + row), i == 0u || HAS_BIAS ? spilled(row, 0u).x : 0.0);
            }
        }
    }
    STORE(store4_y, o, 1.0)
}
