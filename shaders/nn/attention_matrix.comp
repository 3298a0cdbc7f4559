// The forward pass on cooperative matrices: a running maximum and sum for each query, to which its result is rescaled.
const bool OWNS_KEYS = false;
#include "nn/attention_fragments.glsl"

float greater(const in float a, const in float b) { return max(a, b); }
float plus(const in float a, const in float b) { return a + b; }

// Each row's maximum or sum, in all its elements.
SUMS fold_rows(SUMS fragment, const bool sum) {
#if HAS_MATRIX2
    SUMS folded;
    if (sum) coopMatReduceNV(folded, fragment, gl_CooperativeMatrixReduceRowNV, plus);
    else coopMatReduceNV(folded, fragment, gl_CooperativeMatrixReduceRowNV, greater);
    return folded;
#else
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
#endif
}

// The queries come through both tiles at once, where there are enough.
const uint PARTS = OWN_TILE / OTHER_TILE, AT_ONCE = PARTS % 2u == 0u ? 2u : 1u;

void kernel(uint group, uint lane) {
    if (!find_job(group)) return;
    start(lane);
    LEFT q[DEEP];
    uvec2 following = first_tile();
    UNROLLED(trip, PARTS / AT_ONCE) {
        uint first = own_start + trip * AT_ONCE * OTHER_TILE;
        UNROLLED(which, AT_ONCE) {
            uvec2 tile = uvec2(own_head, first + which * OTHER_TILE);
            FETCH_OWN(which, load16_q, args.q_strides, tile)
        }
        UNROLLED(which, AT_ONCE) stage(lane, which);
        if (trip + 1u == PARTS / AT_ONCE && steps > 0u) FETCH_OTHER(0, load16_k, args.k_strides, following)
        barrier();
        take_strip(q, FIRST, first, AT_ONCE * OTHER_TILE);
        barrier();
    }
    SUMS y[DEEP], top = SUMS(NO_SCORE), sums = SUMS(0.0);
    UNROLLED(d, DEEP) y[d] = SUMS(0.0);

    // The values arrive while the keys are in use and the next keys while the values are, so they share registers.
    if (steps > 0u) stage(lane, 0u);
    barrier();
    for (uint step = 0u; step < steps; ++step) {
        uvec2 tile = following;
        following = tile_after(tile, step);
        FETCH_OTHER(1, load16_v, args.v_strides, tile)
        SUMS p[WIDTH], next_top = top, fade;
        UNROLLED(j, WIDTH) p[j] = scaled(scores(q, FIRST, j), tile, j);
        if (!all_visible(own_start, OWN_TILE, tile.y)) UNROLLED(j, WIDTH) hide(p[j], tile, j);
        UNROLLED(j, WIDTH) EACH(e, top) next_top[e] = max(next_top[e], p[j][e]);
        next_top = fold_rows(next_top, false);
        EACH(e, top) fade[e] = exp2(top[e] - next_top[e]);
        top = next_top;
        sums = sums * fade;
        UNROLLED(d, DEEP) y[d] = y[d] * fade;
        stage(lane, 1u);
        barrier();
        FETCH_OTHER(0, load16_k, args.k_strides, following)
        UNROLLED(j, WIDTH) {
            EACH(e, top) p[j][e] = exp2(p[j][e] - top[e]);
            sums = sums + p[j];
            if (HAS_DRAW) EACH_PAIR(tile, j, p[j][e] *= kept(at))
            accumulate(y, p[j], SECOND, j);
        }
        stage(lane, 0u);
        barrier();
    }

    sums = fold_rows(sums, true);
    SUMS norms[2];
    EACH(e, top) {
        vec2 norm = split_log_sum_exp(top[e], sums[e]);
        UNROLLED(i, 2u) norms[i][e] = norm[i];
        sums[e] = sums[e] == 0.0 ? 0.0 : 1.0 / sums[e];
    }
    UNROLLED(i, 2u) {
        if (i == 0u || HAS_BIAS) spill(norms[i]);
        EACH_OF_SUBGROUP(row, MMA_M) if (strip + row < own_rows) {
            store_norms(i * all_queries() + query_index(own_head, strip + row), i == 0u || HAS_BIAS ? spilled(row, 0u).x : 0.0);
        }
    }
    STORE(store4_y, y, sums)
}
