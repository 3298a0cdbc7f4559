// From f32 to the half type T, for operands of matrices. It is quicker than T_pack, and loose about f16's subnormals.

// A conversion may round toward zero, which would shrink every sum. This rounds to nearest first (Veltkamp's split).
float rounded(float x) {
    const float SHIFT = float(1u << 24u - T_PRECISION);
    precise float wide = x * (SHIFT + 1.0), narrow = fma(x, -SHIFT, wide);
    return narrow;
}

uvec2 narrowed(vec4 quad) {
    UNROLLED(c, 4u) quad[c] = rounded(quad[c]);
    if (T_PRECISION == 11u) return uvec2(packHalf2x16(quad.xy), packHalf2x16(quad.zw));
    return floatBitsToUint(quad.xz) >> 16 | floatBitsToUint(quad.yw) & 0xffff0000u;
}
