// Pairs of f16 in a word, and their dot products. Products and sums are in f32, so nothing overflows that f32 holds.

#if HAS_HALF_DOT

float add_dot(float sum, uint a, uint b) { return mixed_dot(unpackFloat2x16(a), unpackFloat2x16(b), sum); }

// The values came from f16, so this is exact.
uint paired(float first, float second) { return packFloat2x16(f16vec2(first, second)); }

#else

float add_dot(float sum, uint a, uint b) {
    vec2 left = unpackHalf2x16(a), right = unpackHalf2x16(b);
    return fma(left.y, right.y, fma(left.x, right.x, sum));
}

uint paired(float first, float second) { return packHalf2x16(vec2(first, second)); }

#endif
