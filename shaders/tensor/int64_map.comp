// An element a lane. Each operation means what it does for i32 in binary.comp, pairwise.comp and convert.glsl.
#include "math.glsl"
#include "tensor/int64.glsl"
#include "tensor/order.glsl"

uvec2 quotient(uvec2 a, uvec2 b, const bool remainder) {
    if (b == ZERO64) {
        raise_fault(FAULT_ZERO_DIVISOR, 0u, 0u, 0u);
        return b;
    }
    bool opposite = negative64(a) != negative64(b);
    uvec4 sizes = divide64(abs64(a), abs64(b));
    if (remainder) {
        uvec2 rest = with_sign64(sizes.zw, negative64(a));
        return rest != ZERO64 && opposite ? add64(rest, b) : rest;
    }
    if (a == LEAST64 && b == ~ZERO64) raise_fault(FAULT_OVERFLOW, 0u, 0u, 0u);
    return with_sign64(sizes.xy, opposite);
}

uvec2 power(uvec2 a, uvec2 b) {
    if (negative64(b)) return abs64(a) != ONE64 ? ZERO64 : (b.x & 1u) != 0u ? a : ONE64;
    uvec2 result = ONE64;
    for (; b != ZERO64; b = shift_right64(b, 1u)) {
        if ((b.x & 1u) != 0u) result = mul64(result, a);
        a = mul64(a, a);
    }
    return result;
}

uvec2 from_float(uint bits) {
    bool negative = int(bits) < 0;
    uint exponent = bits >> 23 & 0xffu;
    if (exponent < 127u || bits << 1 > 0xff000000u) return ZERO64;
    if (exponent >= 127u + 63u) return negative ? LEAST64 : GREATEST64;
    uvec2 mantissa = uvec2(bits & 0x7fffffu | 0x800000u, 0u);
    return with_sign64(exponent < 150u ? shift_right64(mantissa, 150u - exponent) : shift_left64(mantissa, exponent - 150u), negative);
}

// To nearest even, on the bits, since Vulkan's conversion may round either way.
uint to_float(uvec2 a) {
    if (a == ZERO64) return 0u;
    uvec2 size = abs64(a);
    uint top = size.y != 0u ? 32u + uint(findMSB(size.y)) : uint(findMSB(size.x));
    size = shift_left64(size, 63u - top);
    uint mantissa = size.y >> 8, dropped = size.y & 0xffu | uint(size.x != 0u);
    return a.y & 0x80000000u | (top + 126u << 23) + mantissa + uint(dropped + (mantissa & 1u) > 0x80u);
}

uvec2 result(uvec2 a, uvec2 b) {
    bool shifts_out = b.y != 0u || b.x > 63u;
    switch (OPERATION) {
        case INT64OP_ADD: return add64(a, b);
        case INT64OP_SUB: return sub64(a, b);
        case INT64OP_MUL: return mul64(a, b);
        case INT64OP_DIV: return quotient(a, b, false);
        case INT64OP_REMAINDER: return quotient(a, b, true);
        case INT64OP_MAXIMUM: return less64(a, b) ? b : a;
        case INT64OP_MINIMUM: return less64(a, b) ? a : b;
        case INT64OP_POW: return power(a, b);
        case INT64OP_AND: return a & b;
        case INT64OP_OR: return a | b;
        case INT64OP_XOR: return a ^ b;
        case INT64OP_SHIFT_LEFT: return shifts_out ? ZERO64 : shift_left64(a, b.x);
        case INT64OP_SHIFT_RIGHT: return shift_right64(a, shifts_out ? 63u : b.x);
        case INT64OP_ABS: return abs64(a);
        case INT64OP_SIGN: return a == ZERO64 ? a : with_sign64(ONE64, negative64(a));
        case INT64OP_HIGH_PRODUCT: return high_product64(a, b);
        case INT64OP_COMPARE: return uvec2((args.accepted & (a == b ? EQUAL : less64(a, b) ? LESS : GREATER)) != 0u);
        case INT64OP_JOIN: return uvec2(a.x, b.x);
        case INT64OP_FROM_FLOAT: return from_float(a.x);
        case INT64OP_TO_FLOAT: return uvec2(to_float(a));
        case INT64OP_SATURATE: return a == extend64(a.x) ? a : uvec2(negative64(a) ? 0x80000000u : 0x7fffffffu);
    }
    return a;
}

bool overflows(uvec2 a, uvec2 b) {
    // The words of b are the least and the greatest value.
    if (OPERATION == INT64OP_CONFIRM_RANGE) return less64(a, extend64(b.x)) || less64(extend64(b.y), a);
    // A running sum a, whose last term was b.
    if (OPERATION == INT64OP_CONFIRM_STEP) return negative64(sub64(a, b)) == negative64(b) && negative64(a) != negative64(b);
    return false;
}

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, rest = i;
    if (i >= args.shape[0] * args.shape[1] * args.shape[2] * args.shape[3]) return;
    uvec2 at = uvec2(0u);
    UNROLLED(axis, 4u) if (args.shape[axis] > 1u) {
        at += rest % args.shape[axis] * uvec2(args.a_strides[axis], args.b_strides[axis]);
        rest /= args.shape[axis];
    }
    uvec2 a = extend64(load_a(at.x)), b = HAS_B ? extend64(load_b(at.y)) : uvec2(args.scalar[0], args.scalar[1]);
    if (args.words == 2u) {
        a.y = load_a(at.x + 1u);
        if (HAS_B) b.y = load_b(at.y + 1u);
    }
    if (overflows(a, b)) raise_fault(FAULT_OVERFLOW, 0u, 0u, 0u);
    uvec2 y = result(a, b);
    if (HAS_FLAGS) store_flags(i, y.x);
    if (HAS_Y) store_y(args.y_words * i, y.x);
    if (HAS_Y && args.y_words == 2u) store_y(2u * i + 1u, y.y);
}
