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
Tile window(uint start, uint pitch, uint size, uint corner, const uint span, uint k) {
    return Tile(start, pitch, uvec2(size, args.k + 7u & ~7u), uvec2(corner, k & ~7u), uvec2(span, TILE_K));
}

#define STEP(k, clamped) { \
    LEFT a; \
    RIGHT b; \
    load_tile_a(a, window(a_start, args.a_strides[0], args.m, job.row, TILE_M, k), clamped, false); \
    load_tile_b(b, window(b_start, args.b_strides[0], args.n, job.column, TILE_N, k), clamped, true); \
    sums = coopMatMulAdd(a, b, sums); \
}

float with_bias(const in uint row, const in uint column, const in float sum, const in uint left) {
    return sum + load_bias(min(left + column, args.n - 1u));
}

float with_function(const in uint row, const in uint column, const in float sum) { return function_value(sum, vec2(0.0)); }

// A conversion may round either way (NVIDIA's to bf16 cuts off), so values are first rounded to nearest.
float rounded(const in uint row, const in uint column, const in float sum) { return T_decode(T_encode(sum)); }

STORED narrowed(SUMS sums) {
    coopMatPerElementNV(sums, sums, rounded);
    return STORED(sums);
}

void kernel(uint group, uint lane) {
    find_job(group);
    bool edge = job.row + TILE_M > args.m || job.column + TILE_N > args.n;
    SUMS sums = SUMS(0.0);
    uint k = job.begin;
    if (!edge) {
        [[dont_unroll]] for (; k + STRETCH <= job.end; k += STRETCH) UNROLLED(j, STRETCH / TILE_K) STEP(k + j * TILE_K, false)
        [[dont_unroll]] for (; k + 2u * TILE_K <= job.end; k += 2u * TILE_K) UNROLLED(j, 2u) STEP(k + j * TILE_K, false)
    }
    [[dont_unroll]] for (; k < job.end; k += TILE_K) STEP(k, true)

    Tile result = Tile(y_start, args.n, uvec2(args.m, args.n & ~7u), uvec2(job.row, job.column & ~7u), uvec2(TILE_M, TILE_N));
    if (HAS_PARTIALS) {
        store_tile_partials(sums, result, edge);
        return;
    }
    if (HAS_BIAS) coopMatPerElementNV(sums, sums, with_bias, job.column);
    if (HAS_KEPT) {
        STORED kept = narrowed(sums);
        store_tile_kept(kept, result, edge);
    }
    if (FUNCTION != FUNCTION_IDENTITY) coopMatPerElementNV(sums, sums, with_function);
    if (HAS_RESIDUAL) {
        STORED residual;
        load_tile_residual(residual, result, edge, false);
        sums += SUMS(residual);
    }
    STORED y = narrowed(sums);
    store_tile_y(y, result, edge);
}
