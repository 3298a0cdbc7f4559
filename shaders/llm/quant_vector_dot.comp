int dot_bytes(uvec4 a, uvec4 b) {
    int sum = 0;
    UNROLLED(w, 4u) sum += dotPacked4x8EXT(int(a[w]), int(b[w]));
    return sum;
}

#include "llm/quant_vector.glsl"
