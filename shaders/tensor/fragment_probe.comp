// Multiplies the identity by B[k][n] = 16 k + n, placed by fragment_layout.glsl, and reads the product by it too.
// Since that alone would pass if both layouts were wrong alike, the product is also stored by the driver. Then the
// product, copied into an A element by element, is multiplied by the identity.
#include "tensor/fragment_layout.glsl"

shared uint identity[128];
shared float stored[256];

uint pair(float low, float high) { return T_encode(low) | T_encode(high) << 16; }

void kernel(uint group, uint lane) {
    UNROLLED(j, 4u) {
        uint word = 32u * j + lane;
        identity[word] = pair(float(word % 8u * 2u == word / 8u), float(word % 8u * 2u + 1u == word / 8u));
    }
    barrier();
    FRAGMENT_A a;
    coopMatLoad(a, identity, 0u, 8u, gl_CooperativeMatrixLayoutRowMajor);
    uvec4 bits;
    UNROLLED(e, 4u) {
        float value = float(16u * (lane % 4u * 2u + e % 2u * 8u) + lane / 4u + e / 2u * 8u);
        bits[e] = pair(value, value + 16.0);
    }
    ACCUMULATOR product = coopMatMulAdd(a, fragment_of(bits), ACCUMULATOR(0.0));
    coopMatStore(product, stored, 0u, 16u, gl_CooperativeMatrixLayoutRowMajor);
    barrier();
    bool agrees = product.length() == 8;
    FRAGMENT_A copy;
    UNROLLED(e, 8u) copy[e] = T_MATRIX(product[e]);
    UNROLLED(e, 4u) bits[e] = pair(float(lane % 4u * 2u == lane / 4u && e % 3u == 0u), float(lane % 4u * 2u + 1u == lane / 4u && e % 3u == 0u));
    ACCUMULATOR again = coopMatMulAdd(copy, fragment_of(bits), ACCUMULATOR(0.0));
    UNROLLED(e, 8u) {
        uint place = 16u * (lane / 4u + e / 4u * 8u) + lane % 4u * 2u + e % 2u + e / 2u % 2u * 8u;
        agrees = agrees && product[e] == float(place) && stored[place] == float(place) && again[e] == float(place);
    }
    store_verdicts(lane, uint(agrees));
}
