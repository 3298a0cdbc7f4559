#include "math.glsl"
#include "tensor/residue.glsl"
#include "tensor/strided.glsl"

#if T_IS_FLOAT
#include "tensor/operators.glsl"

float result(float a, float b, float dy) { return HAS_DY ? dy * slopes(a, b)[SIDE] : value(a, b); }
#define SCALAR uintBitsToFloat(args.scalar)

#else

// Division works on sizes, since Vulkan leaves it undefined for a divisor of 0 and for negative remainders.
uint size_of(T x) { return x < T(0) ? 0u - uint(x) : uint(x); }
T with_sign(uint size, bool negative) { return T(negative ? 0u - size : size); }

T result(T a, T b, T dy) {
    bool opposite = (a < T(0)) != (b < T(0));
    switch (OPERATOR) {
        case OPERATOR_ADD: return a + b;
        case OPERATOR_SUB: return a - b;
        case OPERATOR_MUL: return a * b;
        case OPERATOR_CONFIRM_SUM: return a;
        case OPERATOR_DIV: return b == T(0) ? b : with_sign(size_of(a) / max(size_of(b), 1u), opposite);
        case OPERATOR_MAXIMUM: return max(a, b);
        case OPERATOR_MINIMUM: return min(a, b);
        case OPERATOR_REMAINDER: {
            T rest = with_sign(size_of(a) % max(size_of(b), 1u), a < T(0));
            return rest != T(0) && opposite ? rest + b : rest;
        }
    }
    return T(a == b);
}
#define SCALAR T(args.scalar)

void expect_result(T a, T b) {
    if (OPERATOR == OPERATOR_DIV || OPERATOR == OPERATOR_REMAINDER) {
        if (b == T(0)) raise_fault(FAULT_ZERO_DIVISOR, 0u, 0u, 0u);
    }
    if (OPERATOR == OPERATOR_DIV) {
        if (a < T(0) && size_of(a) == 0x80000000u && b == T(-1)) raise_fault(FAULT_OVERFLOW, 0u, 0u, 0u);
    }
    if (OPERATOR == OPERATOR_CONFIRM_SUM) {
        if (!same_residue(residue(a), uint(b))) raise_fault(FAULT_OVERFLOW, 0u, 0u, 0u);
    }
}

#endif

void kernel(uint group, uint lane) {
    Quad quads[QUADS];
    T4 a[QUADS], b[QUADS], dy[QUADS];
    UNROLLED(j, QUADS) {
        quads[j] = locate(group, lane, j);
        a[j] = load4_a(PLACE(quads[j], args.a_strides));
        b[j] = HAS_B ? load4_b(PLACE(quads[j], args.b_strides)) : T4(SCALAR);
        dy[j] = HAS_DY ? load4_dy(PLACE(quads[j], args.dy_strides)) : T4(0);
    }
    UNROLLED(j, QUADS) {
#if !T_IS_FLOAT
        UNROLLED(c, 4u) if (int(c) < quads[j].count) expect_result(a[j][c], b[j][c]);
#endif
        UNROLLED(c, 4u) a[j][c] = result(a[j][c], b[j][c], dy[j][c]);
        store4_y(quads[j].index, quads[j].count, a[j]);
    }
}
