// The spectrum of 2 `points` real numbers, from that of the `points` complex ones which their pairs make.
#include "audio/butterflies.glsl"

void store_complex(uint i, vec2 z) { store8_y(2u * i, floatBitsToUint(z)); }

// Bins k and points − k, of the row at `start`, come from the same two of the complex transform.
void store_real_bins(uint start, uint k, uint points, vec2 low, vec2 high) {
    vec2 a = 0.5 * low, b = vec2(0.5, -0.5) * high, odd = times(root(k, 2u * points), turned(a - b));
    store_complex(start + k, a + b + odd);
    if (2u * k != points) store_complex(start + points - k, (a + b - odd) * vec2(1.0, -1.0));
}
