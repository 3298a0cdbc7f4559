// The baseline product. Each lane sums 4 by 4 or 8 by 8 elements in registers, from tiles that lie k by k in
// shared memory. The next tiles are fetched into registers while these are used.
#include "tensor/matmul_store.glsl"

// A lane's quads along each side are half a tile apart, so that neighbouring lanes read neighbouring quads.
const uint QUADS = TILE_M * TILE_N / WORKGROUP == 64u ? 2u : 1u;
const uint DOWN = TILE_M / 4u / QUADS, ACROSS = TILE_N / 4u / QUADS;
const uint A_LOADS = TILE_M * TILE_K / 4u / WORKGROUP, B_LOADS = TILE_N * TILE_K / 4u / WORKGROUP;
const uint A_PITCH = TILE_M / 4u + 1u, B_PITCH = TILE_N / 4u + 1u, B_START = TILE_K * A_PITCH;
shared vec4 tiles[TILE_K * (A_PITCH + B_PITCH)];

// Where quad `j` of a lane starts in a tile: along m or n, and along k.
uvec2 place(uint lane, uint j, const uint side, const bool along_k) {
    uint quad = j * WORKGROUP + lane;
    return along_k ? uvec2(quad / (TILE_K / 4u), quad % (TILE_K / 4u) * 4u) : uvec2(quad % (side / 4u) * 4u, quad / (side / 4u));
}

#define FETCH(load4, at, along_k, start, pitch, size) (along_k \
    ? load4(start + at.x * pitch + at.y, at.x < size ? int(job.end - at.y) : 0) \
    : load4(start + at.y * pitch + at.x, at.y < job.end ? int(size - at.x) : 0))

vec4 next_a[A_LOADS], next_b[B_LOADS];

void fetch(Job job, uint lane, uint k) {
    UNROLLED(j, A_LOADS) {
        uvec2 at = uvec2(job.row, k) + place(lane, j, TILE_M, A_ALONG_K);
        next_a[j] = FETCH(load4_a, at, A_ALONG_K, job.a, args.a_strides[0], args.m);
    }
    UNROLLED(j, B_LOADS) {
        uvec2 at = uvec2(job.column, k) + place(lane, j, TILE_N, B_ALONG_K);
        next_b[j] = FETCH(load4_b, at, B_ALONG_K, job.b, args.b_strides[0], args.n);
    }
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
    Job job = find_job(group);
    uint down = lane / ACROSS, across = lane % ACROSS;
    vec4 sums[4u * QUADS][QUADS];
    UNROLLED(i, 4u * QUADS) UNROLLED(j, QUADS) sums[i][j] = vec4(0.0);

    fetch(job, lane, job.begin);
    for (uint k = job.begin; k < job.end; k += TILE_K) {
        barrier();
        UNROLLED(j, A_LOADS) stage(place(lane, j, TILE_M, A_ALONG_K), A_ALONG_K, 0u, A_PITCH, next_a[j]);
        UNROLLED(j, B_LOADS) stage(place(lane, j, TILE_N, B_ALONG_K), B_ALONG_K, B_START, B_PITCH, next_b[j]);
        barrier();
        fetch(job, lane, k + TILE_K);
        UNROLLED(step, TILE_K) {
            vec4 a[QUADS], b[QUADS];
            UNROLLED(j, QUADS) {
                a[j] = tiles[step * A_PITCH + j * DOWN + down];
                b[j] = tiles[B_START + step * B_PITCH + j * ACROSS + across];
            }
            UNROLLED(i, 4u * QUADS) UNROLLED(j, QUADS) sums[i][j] += a[i / 4u][i % 4u] * b[j];
        }
    }
    UNROLLED(i, 4u * QUADS) UNROLLED(j, QUADS) {
        store_sums(job, 4u * (i / 4u * DOWN + down) + i % 4u, 4u * (j * ACROSS + across), sums[i][j]);
    }
}
