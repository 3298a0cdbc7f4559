// Two's complement integers of 64 bits as a uvec2, the low word first, so that no device needs shaderInt64.

const uvec2 ZERO64 = uvec2(0u), ONE64 = uvec2(1u, 0u), LEAST64 = uvec2(0u, 0x80000000u), GREATEST64 = ~LEAST64;

uvec2 extend64(uint word) { return uvec2(word, uint(int(word) >> 31)); }
bool negative64(uvec2 a) { return int(a.y) < 0; }
bool below64(uvec2 a, uvec2 b) { return a.y == b.y ? a.x < b.x : a.y < b.y; }
bool less64(uvec2 a, uvec2 b) { return below64(a ^ LEAST64, b ^ LEAST64); }

uvec2 add64(uvec2 a, uvec2 b) { return a + b + uvec2(0u, uint(a.x + b.x < a.x)); }
uvec2 sub64(uvec2 a, uvec2 b) { return a - b - uvec2(0u, uint(a.x < b.x)); }
uvec2 with_sign64(uvec2 size, bool negative) { return negative ? sub64(ZERO64, size) : size; }
uvec2 abs64(uvec2 a) { return with_sign64(a, negative64(a)); }

uvec2 full_product(uint a, uint b) {
    uvec2 product;
    umulExtended(a, b, product.y, product.x);
    return product;
}

uvec2 mul64(uvec2 a, uvec2 b) { return full_product(a.x, b.x) + uvec2(0u, a.x * b.y + a.y * b.x); }

// The upper 64 bits of the unsigned product.
uvec2 high_product64(uvec2 a, uvec2 b) {
    uvec2 first = add64(full_product(a.x, b.y), uvec2(full_product(a.x, b.x).y, 0u));
    uvec2 second = add64(full_product(a.y, b.x), uvec2(first.x, 0u));
    return add64(add64(full_product(a.y, b.y), uvec2(first.y, 0u)), uvec2(second.y, 0u));
}

// Counts are below 64. Vulkan leaves a shift by a word's width undefined, hence the two steps.
uvec2 shift_left64(uvec2 a, uint count) {
    uint bits = count & 31u;
    return count < 32u ? uvec2(a.x << bits, a.y << bits | a.x >> 1 >> 31u - bits) : uvec2(0u, a.x << bits);
}

uvec2 shift_right64(uvec2 a, uint count) {
    uint bits = count & 31u, high = uint(int(a.y) >> bits);
    return count < 32u ? uvec2(a.x >> bits | a.y << 1 << 31u - bits, high) : extend64(high);
}

// The unsigned quotient and remainder, by long division. `b` is from 1 to 2⁶³.
uvec4 divide64(uvec2 a, uvec2 b) {
    if ((a.y | b.y) == 0u) return uvec4(a.x / b.x, 0u, a.x % b.x, 0u);
    uvec2 rest = ZERO64;
    ROLLED(bit, 64u) {
        rest = shift_left64(rest, 1u) | uvec2(a.y >> 31, 0u);
        a = shift_left64(a, 1u);
        if (!below64(rest, b)) {
            rest = sub64(rest, b);
            a.x |= 1u;
        }
    }
    return uvec4(a, rest);
}
