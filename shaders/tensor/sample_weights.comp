#include "math.glsl"

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i >= args.rows * args.len) return;
    float x = load_input(i), weight = x;
    bool usable = is_finite(x) && x >= 0.0;
    if (HAS_GREATEST) {
        // Logits of minus infinity are never drawn, and those of infinity share all the chance.
        float greatest = load_greatest(i / args.len);
        usable = !is_nan(x);
        if (is_finite(greatest)) weight = is_finite(x) ? exp(max((x - greatest) * args.scale, -200.0)) : 0.0;
        else weight = float(!is_finite(x) && !is_negative(x));
    }
    if (!usable) raise_fault(FAULT_WEIGHT, 0u, floatBitsToUint(x), 0u);
    store_weights(i, usable ? weight : 0.0);
}
