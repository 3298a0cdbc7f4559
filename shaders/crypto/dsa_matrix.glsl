// Products with the matrix of an ML-DSA key.
#include "crypto/dsa.glsl"

// Coefficient `n`, counted from row `first` on, of the matrix at `start` times the transformed vector, over 2^32.
uint row_product(uint start, uint first, uint n) {
    uint sum = 0u, at = start + (first + n / 256u) * args.l * 256u + n % 256u;
    for (uint j = 0u; j < args.l; ++j) sum += montgomery(load_matrix(at + 256u * j), poly[256u * j + n % 256u]);
    return sum;
}

// Leaves `rows` rows of that product from RESULT on, transformed back.
void multiply_band(uint lane, uint start, uint first, uint rows) {
    COEFFICIENTS(n, rows) poly[256u * RESULT + n] = lift(row_product(start, first, n));
    inverse_ntt(lane, RESULT, rows);
}
