#include "math.glsl"

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i >= args.count) return;
    float chance = load_chances(i);
    if (is_nan(chance) || chance < 0.0 || chance > 1.0) raise_fault(FAULT_CHANCE, 0u, floatBitsToUint(chance), 0u);
    store_y(i, float(load_uniforms(i) < chance));
}
