#include "math.glsl"
#include "tensor/residue.glsl"
#include "tensor/strided.glsl"

#if T_IS_FLOAT
#include "tensor/operators.glsl"

float result(float a, float b, float dy) { return HAS_DY ? dy * slopes(a, b)[SIDE] : value(a, b); }
#define SCALAR uintBitsToFloat(args.scalar)

#else

// One variant serves u8 and i8, whose bytes become words with their sign.
T widened(T x) { return T_BYTES == 1u ? T((uint(x) & 0xffu ^ args.sign) - args.sign) : x; }
bool is_less(T a, T b) { return T_BYTES == 1u ? int(a) < int(b) : a < b; }

// Division works on sizes, since Vulkan leaves it undefined for a divisor of 0 and for negative remainders.
uint size_of(T x) { return is_less(x, T(0)) ? 0u - uint(x) : uint(x); }
T with_sign(uint size, bool negative) { return T(negative ? 0u - size : size); }

T result(T a, T b, T dy) {
    a = widened(a);
    b = widened(b);
    bool opposite = is_less(a, T(0)) != is_less(b, T(0));
    switch (OPERATOR) {
        case OPERATOR_ADD: return a + b;
        case OPERATOR_SUB: return a - b;
        case OPERATOR_MUL: return a * b;
        case OPERATOR_CONFIRM_SUM: return a;
        case OPERATOR_DIV: return b == T(0) ? b : with_sign(size_of(a) / max(size_of(b), 1u), opposite);
        case OPERATOR_MAXIMUM: return is_less(a, b) ? b : a;
        case OPERATOR_MINIMUM: return is_less(a, b) ? a : b;
        case OPERATOR_REMAINDER: {
            T rest = with_sign(size_of(a) % max(size_of(b), 1u), is_less(a, T(0)));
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
        if (is_less(a, T(0)) && size_of(a) == 1u << 8u * T_BYTES - 1u && b == T(-1)) raise_fault(FAULT_OVERFLOW, 0u, 0u, 0u);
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
        UNROLLED(c, 4u) if (int(c) < quads[j].count) expect_result(widened(a[j][c]), widened(b[j][c]));
#endif
        UNROLLED(c, 4u) a[j][c] = result(a[j][c], b[j][c], dy[j][c]);
        store4_y(quads[j].index, quads[j].count, a[j]);
    }
}
