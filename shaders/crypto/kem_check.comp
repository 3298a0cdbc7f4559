// The modulus check of FIPS 203, 7.2. One workgroup a key.
#include "crypto/kem.glsl"

shared uint largest;

uint key_word(uint w) { return pack_b8(load4_keys(4u * w, 4)); }

void kernel(uint item, uint lane) {
    if (lane == 0u) largest = 0u;
    barrier();
    uint own = 0u;
    COEFFICIENTS(n, args.k) own = max(own, FIELD(key_word, item * args.key_stride / 4u, n, 12u));
    atomicMax(largest, own);
    barrier();
    if (lane == 0u) store_valid(item, uint(largest < Q));
}
