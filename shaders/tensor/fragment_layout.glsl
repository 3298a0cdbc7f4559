// Which elements of a 16 by 16 fragment a lane of 32 holds. Vulkan leaves that to the driver, so fragment_probe.comp
// tests it first. Lane 4g + t has, in this order: row g at columns 2t, 2t + 1, 2t + 8 and 2t + 9, and then the same of
// row g + 8. For B, rows and columns change places.

#define FRAGMENT_A coopmat<T_MATRIX, gl_ScopeSubgroup, MMA_M, MMA_K, gl_MatrixUseA>
#define FRAGMENT_B coopmat<T_MATRIX, gl_ScopeSubgroup, MMA_K, MMA_N, gl_MatrixUseB>
#define ACCUMULATOR coopmat<float, gl_ScopeSubgroup, MMA_M, MMA_N, gl_MatrixUseAccumulator>

// The column of B to put at place `p` of two fragments, so that a lane's results are 8 neighbours.
uint interleaved(uint p) { return (p & 6u) * 4u + (p >> 3 & 3u) * 2u + (p & 1u); }

FRAGMENT_B fragment_of(uvec4 bits) {
    FRAGMENT_B fragment;
    UNROLLED(e, 4u) {
#if !T_IS_BF16
        f16vec2 pair = unpackFloat2x16(bits[e]);
#else
        bf16vec2 pair = uintBitsToBFloat16EXT(unpack16(bits[e]));
#endif
        fragment[2u * e] = pair.x;
        fragment[2u * e + 1u] = pair.y;
    }
    return fragment;
}
