// The GEMM for a CPU, where a barrier is a switch of coroutines and shared memory costs as much as any other.
//
//   for each 4 of k:   accumulator[i][j] += A[4, 4] · B[4, 4], straight from memory
//
// A workgroup owns a TILE_M by TILE_N tile of the result, and a lane all its rows of a few columns. A lane is an element
// of a vector register, and its loads are far dearer than its arithmetic, so its block is as large as it can be.
#include "tensor/gemm_job.glsl"

const uint BLOCKS_M = TILE_M / 4u, BLOCKS_N = TILE_N / WORKGROUP >= 4u ? TILE_N / WORKGROUP / 4u : 1u;

// A block is indexed by its row, and then by its column.
mat4 block_of_a(uint row, uint k) {
    mat4 block;
    UNROLLED(i, 4u) {
        Run run = A_ALONG_K ? run_a(row + i, k) : run_a(row, k + i);
        block[i] = load4_a(run.start, run.count);
    }
    return A_ALONG_K ? block : transpose(block);
}

mat4 block_of_b(uint column, uint k) {
    mat4 block;
    UNROLLED(i, 4u) {
        Run run = B_ALONG_K ? run_b(column + i, k) : run_b(column, k + i);
        block[i] = load4_b(run.start, run.count);
    }
    return B_ALONG_K ? transpose(block) : block;
}

void unstaged_gemm(uint lane) {
    uint left = job.column + 4u * BLOCKS_N * lane;
    mat4 accumulator[BLOCKS_M][BLOCKS_N];
    UNROLLED(i, BLOCKS_M) UNROLLED(j, BLOCKS_N) accumulator[i][j] = mat4(0.0);
    for (uint k = job.k_begin; k < job.k_end; k += 4u) {
        mat4 b[BLOCKS_N];
        UNROLLED(j, BLOCKS_N) b[j] = block_of_b(left + 4u * j, k);
        UNROLLED(i, BLOCKS_M) {
            mat4 a = block_of_a(job.row + 4u * i, k);
            UNROLLED(j, BLOCKS_N) accumulator[i][j] += b[j] * a;
        }
    }
    ROLLED(block, BLOCKS_M * BLOCKS_N) {
        mat4 sums = mat4(0.0);
        PICK(picked, block, BLOCKS_M * BLOCKS_N) sums = accumulator[picked / BLOCKS_N][picked % BLOCKS_N];
        ROLLED(row, 4u) {
            vec4 sum = row == 0u ? sums[0] : row == 1u ? sums[1] : row == 2u ? sums[2] : sums[3];
            store_result(job.row + block / BLOCKS_N * 4u + row, left + block % BLOCKS_N * 4u, 1u, sum);
        }
    }
}
