// The product on VK_KHR_cooperative_matrix. Tiles keep their layout on the way through shared memory, in padded
// lines of 16-byte vectors. The next tiles are fetched into registers while these are used.
#include "tensor/matmul_store.glsl"

#define LEFT coopmat<T_MATRIX, gl_ScopeSubgroup, MMA_M, MMA_K, gl_MatrixUseA>
#define RIGHT coopmat<T_MATRIX, gl_ScopeSubgroup, MMA_K, MMA_N, gl_MatrixUseB>
#define SUMS coopmat<float, gl_ScopeSubgroup, MMA_M, MMA_N, gl_MatrixUseAccumulator>

// Each subgroup sums a block of DOWN by ACROSS fragments.
const uint SUBGROUPS = WORKGROUP / SUBGROUP, SUBGROUPS_N = SUBGROUPS > SUBGROUPS_M ? SUBGROUPS / SUBGROUPS_M : 1u;
const uint BLOCK_M = TILE_M / SUBGROUPS_M, BLOCK_N = TILE_N / SUBGROUPS_N;
const uint DOWN = (BLOCK_M + MMA_M - 1u) / MMA_M, ACROSS = BLOCK_N / MMA_N;

// The vectors in a line of each tile, and its lines.
const uint A_LINE = (A_ALONG_K ? TILE_K : TILE_M) / 8u, A_LINES = A_ALONG_K ? TILE_M : TILE_K;
const uint B_LINE = (B_ALONG_K ? TILE_K : TILE_N) / 8u, B_LINES = B_ALONG_K ? TILE_N : TILE_K;
const uint A_LOADS = (A_LINE * A_LINES + WORKGROUP - 1u) / WORKGROUP, B_LOADS = (B_LINE * B_LINES + WORKGROUP - 1u) / WORKGROUP;
const uint B_START = A_LINES * (A_LINE + 1u), STAGED = B_START + B_LINES * (B_LINE + 1u);
// At the end, each subgroup passes its sums through the same memory, one row of fragments at a time.
const uint STRIP_LINE = BLOCK_N / 4u, STRIP = MMA_M * (STRIP_LINE + 1u);
shared uvec4 tiles[STAGED > SUBGROUPS * STRIP ? STAGED : SUBGROUPS * STRIP];

// Vector `at.y / 8` of line `at.x`, in a matrix of `size` lines and elements. Outside it there are zeros.
#define FETCHER(name, load, load16, aligned, pitch) \
    uvec4 name(uint start, uvec2 at, uvec2 size) { \
        uint i = start + at.x * pitch + at.y; \
        uvec4 bits = uvec4(0u); \
        if (at.x >= size.x || at.y >= size.y) return bits; \
        if (aligned) return load16(i); \
        UNROLLED(c, 8u) if (at.y + c < size.y) bits[c / 2u] |= T_encode(load(i + c)) << c % 2u * 16u; \
        return bits; \
    }
FETCHER(fetch_a, load_a, load16_a, A_ALIGNED, args.a_strides[0])
FETCHER(fetch_b, load_b, load16_b, B_ALIGNED, args.b_strides[0])

// The line and the vector in it for load `j` of a lane.
uvec2 place(uint lane, uint j, const uint line) { return uvec2(j * (WORKGROUP / line) + lane / line, lane % line); }
uvec2 oriented(uint side, uint k, const bool along_k) { return along_k ? uvec2(side, k) : uvec2(k, side); }
bool in_tile(uvec2 at, const uint line, const uint lines) { return line * lines % WORKGROUP == 0u || at.x < lines; }

uvec4 next_a[A_LOADS], next_b[B_LOADS];

void fetch(Job job, uint lane, uint k) {
    UNROLLED(j, A_LOADS) {
        uvec2 at = oriented(job.row, k, A_ALONG_K) + place(lane, j, A_LINE) * uvec2(1, 8);
        next_a[j] = fetch_a(job.a, at, oriented(args.m, job.end, A_ALONG_K));
    }
    UNROLLED(j, B_LOADS) {
        uvec2 at = oriented(job.column, k, B_ALONG_K) + place(lane, j, B_LINE) * uvec2(1, 8);
        next_b[j] = fetch_b(job.b, at, oriented(args.n, job.end, B_ALONG_K));
    }
}

void stage(uint lane) {
    UNROLLED(j, A_LOADS) {
        uvec2 at = place(lane, j, A_LINE);
        if (in_tile(at, A_LINE, A_LINES)) tiles[at.x * (A_LINE + 1u) + at.y] = next_a[j];
    }
    UNROLLED(j, B_LOADS) {
        uvec2 at = place(lane, j, B_LINE);
        if (in_tile(at, B_LINE, B_LINES)) tiles[B_START + at.x * (B_LINE + 1u) + at.y] = next_b[j];
    }
}

// The layout of a matrix load must be a literal.
#define LOAD(fragment, start, line, at, row_major) \
    if (row_major) coopMatLoad(fragment, tiles, start + at.x * (line + 1u) + at.y / 8u, line + 1u, gl_CooperativeMatrixLayoutRowMajor); \
    else coopMatLoad(fragment, tiles, start + at.x * (line + 1u) + at.y / 8u, line + 1u, gl_CooperativeMatrixLayoutColumnMajor)

void kernel(uint group, uint lane) {
    Job job = find_job(group);
    uint top = gl_SubgroupID / SUBGROUPS_N * BLOCK_M, left = gl_SubgroupID % SUBGROUPS_N * BLOCK_N;
    SUMS sums[DOWN][ACROSS];
    UNROLLED(i, DOWN) UNROLLED(j, ACROSS) sums[i][j] = SUMS(0.0);

    fetch(job, lane, job.begin);
    for (uint k = job.begin; k < job.end; k += TILE_K) {
        stage(lane);
        barrier();
        fetch(job, lane, k + TILE_K);
        UNROLLED(step, TILE_K / MMA_K) {
            LEFT a[DOWN];
            UNROLLED(i, DOWN) {
                uvec2 at = oriented(top + i * MMA_M, step * MMA_K, A_ALONG_K);
                LOAD(a[i], 0u, A_LINE, at, A_ALONG_K);
            }
            UNROLLED(j, ACROSS) {
                RIGHT b;
                uvec2 at = oriented(left + j * MMA_N, step * MMA_K, B_ALONG_K);
                LOAD(b, B_START, B_LINE, at, !B_ALONG_K);
                UNROLLED(i, DOWN) sums[i][j] = coopMatMulAdd(a[i], b, sums[i][j]);
            }
        }
        barrier();
    }

    // Which lane holds which element is the driver's secret, so the epilogue reads them back by rows.
    uint strip = gl_SubgroupID * STRIP;
    UNROLLED(i, DOWN) {
        UNROLLED(j, ACROSS) {
            coopMatStore(sums[i][j], tiles, strip + j * MMA_N / 4u, STRIP_LINE + 1u, gl_CooperativeMatrixLayoutRowMajor);
        }
        subgroupBarrier();
        for (uint quad = gl_SubgroupInvocationID; quad < MMA_M * STRIP_LINE; quad += SUBGROUP) {
            uint row = quad / STRIP_LINE, place = quad % STRIP_LINE;
            store_sums(job, top + i * MMA_M + row, left + 4u * place, uintBitsToFloat(tiles[strip + row * (STRIP_LINE + 1u) + place]));
        }
        subgroupBarrier();
    }
}
