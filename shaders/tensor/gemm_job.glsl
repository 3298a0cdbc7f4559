// What the cores gemm.glsl and gemm_matrix.glsl ask of a GEMM. Besides the buffers a and b, it defines:
//
//   void find_job(uint group)         sets `job`
//   Run run_a(uint row, uint k)       the elements from there on: along k if A_ALONG_K, and otherwise along m
//   Run run_b(uint column, uint k)    the same, with B_ALONG_K and n
//   void store_result(uint row, uint column, const uint step, vec4 sum)    takes four columns, `step` apart
//
// Each is also called past the edges. A run is empty past `job.k_end`, and may hold anything past m or n.
// A GEMM that defines FETCHES_EXTRAS also has the two halves of store_result, and result_index: see matmul_operands.glsl.
// A GEMM that defines TABULATES keeps what its runs need in shared memory: see nn/conv_operands.glsl.
// A GEMM that defines PIECES_OF_B has no buffer b, and hands over sixteen values at a time: see llm/quant_operands.glsl.

struct Job {
    // The tile's corner in the result, and its stretch of k: all of it, or one part under split-K.
    uint row, column, k_begin, k_end;
} job;

// The index of a result past the edges.
const uint NOWHERE = ~0u;

// Neighbouring elements of a buffer. After the first `count` come zeros.
struct Run {
    uint start;
    int count;
};

// How many of the columns `step` apart from `column` lie before `end`.
int columns_before(uint end, uint column, const uint step) { return (int(end - column) + int(step) - 1) / int(step); }

// Workgroup swizzling: neighbours go down a band of this many tiles, so that they share their operands in the cache.
const uint SWIZZLE_ROWS = 8u;

// Takes a tile of an m by n result, and returns which of several such results it lies in.
uint find_tile(uint group, uint m, uint n) {
    uint down = ceil_div(m, TILE_M), across = ceil_div(n, TILE_N), tile = group % (down * across);
    uint top = tile / (SWIZZLE_ROWS * across) * SWIZZLE_ROWS, height = min(SWIZZLE_ROWS, down - top), place = tile - top * across;
    job.row = (top + place % height) * TILE_M;
    job.column = place / height * TILE_N;
    return group / (down * across);
}
