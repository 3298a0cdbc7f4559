// The GEMM for GPUs without matrices, blocked for shared memory and registers (Volkov and Demmel, SC 2008).
//
//   for each TILE_K of k:   stage A[TILE_M, TILE_K] and B[TILE_K, TILE_N] in shared memory
//                           prefetch the next two tiles into registers
//                           accumulator += the outer product of a column of A and a row of B, TILE_K times
//
// A workgroup owns a TILE_M by TILE_N tile of the result, and a lane 4 by 4, 8 by 4 or 8 by 8 of its elements. Both staged
// tiles have k as their slow axis, and one quad of padding a line against bank conflicts.
#include "tensor/gemm_job.glsl"
#include "tensor/half_dot.glsl"

// A deep tile of f16 stays packed: a word has two neighbours along k, and a line is two steps.
#ifdef PIECES_OF_B
const bool PACKED = false;
#else
const bool PACKED = T_PRECISION == 11u && TILE_K >= 32u;
#endif
const uint LINES = PACKED ? TILE_K / 2u : TILE_K;

// A lane's quads along each side are half a tile apart, so that neighbouring lanes read neighbouring quads.
const uint QUADS_M = TILE_M * TILE_N / WORKGROUP >= 32u ? 2u : 1u, QUADS_N = TILE_M * TILE_N / WORKGROUP >= 64u ? 2u : 1u;
const uint LANES_M = TILE_M / 4u / QUADS_M, LANES_N = TILE_N / 4u / QUADS_N;
const uint A_LOADS = TILE_M * TILE_K / 4u / WORKGROUP, B_LOADS = TILE_N * TILE_K / 4u / WORKGROUP;
const uint A_PITCH = TILE_M / 4u + 1u, B_PITCH = TILE_N / 4u + 1u, B_START = LINES * A_PITCH;
shared uvec4 tiles[LINES * (A_PITCH + B_PITCH)];

// Where quad `j` of a lane starts in a tile: along m or n, and along k.
uvec2 place(uint lane, uint j, const uint side, const bool along_k) {
    uint quad = (PACKED && !along_k ? j / 2u : j) * WORKGROUP + lane;
    if (along_k) return uvec2(quad / (TILE_K / 4u), quad % (TILE_K / 4u) * 4u);
    return uvec2(quad % (side / 4u) * 4u, PACKED ? quad / (side / 4u) * 2u + j % 2u : quad / (side / 4u));
}

// A quad as it waits in registers. Packed, it has only two words.
uvec4 held(vec4 quad) { return PACKED ? uvec4(paired(quad.x, quad.y), paired(quad.z, quad.w), 0u, 0u) : floatBitsToUint(quad); }

uvec4 prefetched_a[A_LOADS > 0u ? A_LOADS : 1u], prefetched_b[B_LOADS > 0u ? B_LOADS : 1u];

void prefetch(uint lane, uint k) {
    UNROLLED(j, A_LOADS) {
        uvec2 at = place(lane, j, TILE_M, A_ALONG_K);
        Run run = run_a(job.row + at.x, k + at.y);
        prefetched_a[j] = held(load4_a(run.start, run.count));
    }
#ifdef PIECES_OF_B
    fetch_pieces(lane, k);
#else
    UNROLLED(j, B_LOADS) {
        uvec2 at = place(lane, j, TILE_N, B_ALONG_K);
        Run run = run_b(job.column + at.x, k + at.y);
        prefetched_b[j] = held(load4_b(run.start, run.count));
    }
#endif
}

// `first` is the lane's quad of the even step of k, if `quad` is that of the odd one.
void stage(uvec2 at, const bool along_k, const uint start, const uint pitch, uvec4 first, uvec4 quad) {
    uint slot = start + (PACKED ? at.y / 2u : at.y) * pitch + at.x / 4u;
    if (along_k) {
        UNROLLED(c, PACKED ? 2u : 4u) tiles[slot + c * pitch][at.x % 4u] = quad[c];
    } else if (!PACKED) {
        tiles[slot] = quad;
    } else if (at.y % 2u == 1u) {
        tiles[slot] = uvec4(first.xy & 0xffffu | quad.xy << 16, first.xy >> 16 | quad.xy & 0xffff0000u).xzyw;
    }
}

vec4 add_products(vec4 sums, uint a, uvec4 b) {
    if (!PACKED) return sums + uintBitsToFloat(a) * uintBitsToFloat(b);
    return vec4(add_dot(sums.x, a, b.x), add_dot(sums.y, a, b.y), add_dot(sums.z, a, b.z), add_dot(sums.w, a, b.w));
}

void staged_gemm(uint lane) {
    uint lane_m = lane / LANES_N, lane_n = lane % LANES_N;
    vec4 accumulator[4u * QUADS_M][QUADS_N];
    UNROLLED(i, 4u * QUADS_M) UNROLLED(j, QUADS_N) accumulator[i][j] = vec4(0.0);

    prefetch(lane, job.k_begin);
    for (uint k = job.k_begin; k < job.k_end; k += TILE_K) {
        barrier();
        UNROLLED(j, A_LOADS) stage(place(lane, j, TILE_M, A_ALONG_K), A_ALONG_K, 0u, A_PITCH, prefetched_a[j & ~1u], prefetched_a[j]);
#ifdef PIECES_OF_B
        UNROLLED(j, LANE_PIECES) if (has_piece(lane, j)) {
            mat4 quads = piece_values(j);
            UNROLLED(i, 4u) {
                uvec2 at = piece_place(lane, j) + uvec2(0u, 4u * i);
                stage(B_ALONG_K ? at : at.yx, B_ALONG_K, B_START, B_PITCH, uvec4(0u), held(quads[i]));
            }
        }
#else
        UNROLLED(j, B_LOADS) stage(place(lane, j, TILE_N, B_ALONG_K), B_ALONG_K, B_START, B_PITCH, prefetched_b[j & ~1u], prefetched_b[j]);
#endif
        barrier();
        prefetch(lane, k + TILE_K);
        UNROLLED(line, LINES) {
            uvec4 a[QUADS_M], b[QUADS_N];
            UNROLLED(j, QUADS_M) {
                a[j] = tiles[line * A_PITCH + j * LANES_M + lane_m];
                if (j < QUADS_N) b[j % QUADS_N] = tiles[B_START + line * B_PITCH + j * LANES_N + lane_n];
            }
            UNROLLED(i, 4u * QUADS_M) UNROLLED(j, QUADS_N) accumulator[i][j] = add_products(accumulator[i][j], a[i / 4u][i % 4u], b[j]);
        }
    }
    ROLLED(row, 4u * QUADS_M) {
        vec4 quads[2] = vec4[](vec4(0.0), vec4(0.0));
        PICK(i, row, 4u * QUADS_M) UNROLLED(j, QUADS_N) quads[j] = accumulator[i][j];
        ROLLED(j, QUADS_N) {
            vec4 sum = j == 0u ? quads[0] : quads[1];
            store_result(job.row + 4u * (row / 4u * LANES_M + lane_m) + row % 4u, job.column + 4u * (j * LANES_N + lane_n), 1u, sum);
        }
    }
}
