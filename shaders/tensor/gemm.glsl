// The baseline GEMM, blocked for shared memory and registers (Volkov and Demmel, SC 2008).
//
//   for each TILE_K of k:   stage A[TILE_M, TILE_K] and B[TILE_K, TILE_N] in shared memory
//                           prefetch the next two tiles into registers
//                           accumulator += the outer product of a column of A and a row of B, TILE_K times
//
// A workgroup owns a TILE_M by TILE_N tile of the result, and a lane 4 by 4 or 8 by 8 of its elements. Both staged tiles
// have k as their slow axis, and one quad of padding a line against bank conflicts.
#include "tensor/gemm_job.glsl"

// A lane's quads along each side are half a tile apart, so that neighbouring lanes read neighbouring quads.
const uint QUADS = TILE_M * TILE_N / WORKGROUP == 64u ? 2u : 1u;
const uint LANES_M = TILE_M / 4u / QUADS, LANES_N = TILE_N / 4u / QUADS;
const uint A_LOADS = TILE_M * TILE_K / 4u / WORKGROUP, B_LOADS = TILE_N * TILE_K / 4u / WORKGROUP;
const uint A_PITCH = TILE_M / 4u + 1u, B_PITCH = TILE_N / 4u + 1u, B_START = TILE_K * A_PITCH;
shared vec4 tiles[TILE_K * (A_PITCH + B_PITCH)];

// Where quad `j` of a lane starts in a tile: along m or n, and along k.
uvec2 place(uint lane, uint j, const uint side, const bool along_k) {
    uint quad = j * WORKGROUP + lane;
    return along_k ? uvec2(quad / (TILE_K / 4u), quad % (TILE_K / 4u) * 4u) : uvec2(quad % (side / 4u) * 4u, quad / (side / 4u));
}

vec4 prefetched_a[A_LOADS], prefetched_b[B_LOADS];

void prefetch(uint lane, uint k) {
    UNROLLED(j, A_LOADS) {
        uvec2 at = place(lane, j, TILE_M, A_ALONG_K);
        Run run = run_a(job.row + at.x, k + at.y);
        prefetched_a[j] = load4_a(run.start, run.count);
    }
#ifdef PIECES_OF_B
    fetch_pieces(lane, k);
#else
    UNROLLED(j, B_LOADS) {
        uvec2 at = place(lane, j, TILE_N, B_ALONG_K);
        Run run = run_b(job.column + at.x, k + at.y);
        prefetched_b[j] = load4_b(run.start, run.count);
    }
#endif
}

void stage(uvec2 at, const bool along_k, const uint start, const uint pitch, vec4 quad) {
    uint slot = start + at.y * pitch + at.x / 4u;
    if (along_k) {
        UNROLLED(c, 4u) tiles[slot + c * pitch][at.x % 4u] = quad[c];
    } else {
        tiles[slot] = quad;
    }
}

void kernel(uint group, uint lane) {
    find_job(group);
    uint lane_m = lane / LANES_N, lane_n = lane % LANES_N;
    vec4 accumulator[4u * QUADS][QUADS];
    UNROLLED(i, 4u * QUADS) UNROLLED(j, QUADS) accumulator[i][j] = vec4(0.0);

    prefetch(lane, job.k_begin);
    for (uint k = job.k_begin; k < job.k_end; k += TILE_K) {
        barrier();
        UNROLLED(j, A_LOADS) stage(place(lane, j, TILE_M, A_ALONG_K), A_ALONG_K, 0u, A_PITCH, prefetched_a[j]);
#ifdef PIECES_OF_B
        UNROLLED(j, LANE_PIECES) if (has_piece(lane, j)) {
            mat4 quads = piece_values(j);
            UNROLLED(i, 4u) {
                uvec2 at = piece_place(lane, j) + uvec2(0u, 4u * i);
                stage(B_ALONG_K ? at : at.yx, B_ALONG_K, B_START, B_PITCH, quads[i]);
            }
        }
#else
        UNROLLED(j, B_LOADS) stage(place(lane, j, TILE_N, B_ALONG_K), B_ALONG_K, B_START, B_PITCH, prefetched_b[j]);
#endif
        barrier();
        prefetch(lane, k + TILE_K);
        UNROLLED(step, TILE_K) {
            vec4 a[QUADS], b[QUADS];
            UNROLLED(j, QUADS) {
                a[j] = tiles[step * A_PITCH + j * LANES_M + lane_m];
                b[j] = tiles[B_START + step * B_PITCH + j * LANES_N + lane_n];
            }
            UNROLLED(i, 4u * QUADS) UNROLLED(j, QUADS) accumulator[i][j] += a[i / 4u][i % 4u] * b[j];
        }
    }
    ROLLED(row, 4u * QUADS) {
        vec4 quads[2] = vec4[](vec4(0.0), vec4(0.0));
        PICK(i, row, 4u * QUADS) UNROLLED(j, QUADS) quads[j] = accumulator[i][j];
        ROLLED(j, QUADS) {
            vec4 sum = j == 0u ? quads[0] : quads[1];
            store_result(job.row + 4u * (row / 4u * LANES_M + lane_m) + row % 4u, job.column + 4u * (j * LANES_N + lane_n), 1u, sum);
        }
    }
}
