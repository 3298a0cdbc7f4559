int dot_bytes(uvec4 a, uvec4 b) {
    ivec4 sums = ivec4(0);
    UNROLLED(c, 4u) sums += (ivec4(a << 8u * c) >> 24) * (ivec4(b << 8u * c) >> 24);
    return sums.x + sums.y + sums.z + sums.w;
}

#include "llm/quant_vector.glsl"
