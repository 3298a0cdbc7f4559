// The product on VK_NV_cooperative_matrix2, where one matrix spans the workgroup and the driver stages the tiles.
#include "tensor/functions.glsl"
#include "tensor/matmul_job.glsl"

#define LEFT coopmat<T_MATRIX, gl_ScopeWorkgroup, TILE_M, TILE_K, gl_MatrixUseA>
#define RIGHT coopmat<T_MATRIX, gl_ScopeWorkgroup, TILE_K, TILE_N, gl_MatrixUseB>
#define SUMS coopmat<float, gl_ScopeWorkgroup, TILE_M, TILE_N, gl_MatrixUseAccumulator>
#define STORED coopmat<T_MATRIX, gl_ScopeWorkgroup, TILE_M, TILE_N, gl_MatrixUseAccumulator>

// The driver overlaps loads with products only inside one trip of a loop.
const uint STRETCH = 256u;

// Lines are whole vectors, and the masks let the driver see that.
Tile window(uint start, uint pitch, uint size, uint corner, const uint span, uint k, const bool along_k) {
    return along_k ? Tile(start, pitch, uvec2(size, args.k + 7u & ~7u), uvec2(corner, k & ~7u), uvec2(span, TILE_K))
                   : Tile(start, pitch, uvec2(args.k, size + 7u & ~7u), uvec2(k, corner & ~7u), uvec2(TILE_K, span));
}

#define STEP(k, clamped) { \
    LEFT a; \
    RIGHT b; \
    load_tile_a(a, window(job.a, args.a_strides[0], args.m, job.row, TILE_M, k, A_ALONG_K), clamped, !A_ALONG_K); \
    load_tile_b(b, window(job.b, args.b_strides[0], args.n, job.column, TILE_N, k, B_ALONG_K), clamped, B_ALONG_K); \
    sums = coopMatMulAdd(a, b, sums); \
}

float with_bias(const in uint row, const in uint column, const in float sum, const in uint left) {
    return sum + load_bias(min(left + column, args.n - 1u));
}

float with_function(const in uint row, const in uint column, const in float sum) { return function_value(sum, vec2(0.0)); }

void kernel(uint group, uint lane) {
    Job job = find_job(group);
    bool edge = job.row + TILE_M > args.m || job.column + TILE_N > args.n;
    SUMS sums = SUMS(0.0);
    uint k = job.begin;
    if (!edge) {
        [[dont_unroll]] for (; k + STRETCH <= job.end; k += STRETCH) UNROLLED(j, STRETCH / TILE_K) STEP(k + j * TILE_K, false)
        [[dont_unroll]] for (; k + 2u * TILE_K <= job.end; k += 2u * TILE_K) UNROLLED(j, 2u) STEP(k + j * TILE_K, false)
    }
    [[dont_unroll]] for (; k < job.end; k += TILE_K) STEP(k, true)

    Tile result = Tile(job.y, args.n, uvec2(args.m, args.n & ~7u), uvec2(job.row, job.column & ~7u), uvec2(TILE_M, TILE_N));
    if (HAS_PARTIALS) {
        store_tile_partials(sums, result, edge);
        return;
    }
    if (HAS_BIAS) coopMatPerElementNV(sums, sums, with_bias, job.column);
    if (HAS_KEPT) {
        STORED kept = STORED(sums);
        store_tile_kept(kept, result, edge);
    }
    if (FUNCTION != FUNCTION_IDENTITY) coopMatPerElementNV(sums, sums, with_function);
    if (HAS_RESIDUAL) {
        STORED residual;
        load_tile_residual(residual, result, edge, false);
        sums += SUMS(residual);
    }
    STORED y = STORED(sums);
    store_tile_y(y, result, edge);
}
