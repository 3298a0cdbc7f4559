// The GEMM on VK_NV_cooperative_matrix2: accumulator += A[TILE_M, TILE_K] · B[TILE_K, TILE_N], for each TILE_K of k.
// A workgroup owns a tile of the result as one matrix. The driver shares it among the lanes, and stages the operands.
#include "tensor/functions.glsl"
#include "tensor/matmul_job.glsl"

#define FRAGMENT_A coopmat<T_MATRIX, gl_ScopeWorkgroup, TILE_M, TILE_K, gl_MatrixUseA>
#define FRAGMENT_B coopmat<T_MATRIX, gl_ScopeWorkgroup, TILE_K, TILE_N, gl_MatrixUseB>
#define ACCUMULATOR coopmat<float, gl_ScopeWorkgroup, TILE_M, TILE_N, gl_MatrixUseAccumulator>
#define STORED coopmat<T_MATRIX, gl_ScopeWorkgroup, TILE_M, TILE_N, gl_MatrixUseAccumulator>

// The driver overlaps loads with products only inside one trip of a loop.
const uint STRETCH = 256u;

// Lines are whole vectors, and the masks let the driver see that.
Tile window(uint start, uint pitch, uint size, uint corner, const uint span, uint k) {
    return Tile(start, pitch, uvec2(size, args.k + 7u & ~7u), uvec2(corner, k & ~7u), uvec2(span, TILE_K));
}

#define MULTIPLY_ADD(accumulator, k, clamped) { \
    FRAGMENT_A a; \
    FRAGMENT_B b; \
    load_tile_a(a, window(a_start, args.a_strides[0], args.m, job.row, TILE_M, k), clamped, false); \
    load_tile_b(b, window(b_start, args.b_strides[0], args.n, job.column, TILE_N, k), clamped, true); \
    accumulator = coopMatMulAdd(a, b, accumulator); \
}

float with_bias(const in uint row, const in uint column, const in float sum, const in uint left) {
    return sum + load_bias(min(left + column, args.n - 1u));
}

float with_function(const in uint row, const in uint column, const in float sum) { return function_value(sum, vec2(0.0)); }

// A conversion may round either way (NVIDIA's to bf16 cuts off), so values are first rounded to nearest.
float rounded(const in uint row, const in uint column, const in float sum) { return T_decode(T_encode(sum)); }

STORED narrowed(ACCUMULATOR accumulator) {
    coopMatPerElementNV(accumulator, accumulator, rounded);
    return STORED(accumulator);
}

void kernel(uint group, uint lane) {
    find_job(group);
    bool edge = job.row + TILE_M > args.m || job.column + TILE_N > args.n;
    ACCUMULATOR accumulator = ACCUMULATOR(0.0);
    uint k = job.k_begin;
    if (!edge) {
        [[dont_unroll]] for (; k + STRETCH <= job.k_end; k += STRETCH) UNROLLED(j, STRETCH / TILE_K) MULTIPLY_ADD(accumulator, k + j * TILE_K, false)
        [[dont_unroll]] for (; k + 2u * TILE_K <= job.k_end; k += 2u * TILE_K) UNROLLED(j, 2u) MULTIPLY_ADD(accumulator, k + j * TILE_K, false)
    }
    [[dont_unroll]] for (; k < job.k_end; k += TILE_K) MULTIPLY_ADD(accumulator, k, true)

    Tile result = Tile(y_start, args.n, uvec2(args.m, args.n & ~7u), uvec2(job.row, job.column & ~7u), uvec2(TILE_M, TILE_N));
    if (HAS_PARTIALS) {
        store_tile_partials(accumulator, result, edge);
        return;
    }
    if (HAS_BIAS) coopMatPerElementNV(accumulator, accumulator, with_bias, job.column);
    if (HAS_PREACTIVATION) {
        STORED kept = narrowed(accumulator);
        store_tile_preactivation(kept, result, edge);
    }
    if (FUNCTION != FUNCTION_IDENTITY) coopMatPerElementNV(accumulator, accumulator, with_function);
    if (HAS_RESIDUAL) {
        STORED residual;
        load_tile_residual(residual, result, edge, false);
        accumulator += ACCUMULATOR(residual);
    }
    STORED y = narrowed(accumulator);
    store_tile_y(y, result, edge);
}
