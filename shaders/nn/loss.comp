#include "nn/loss.glsl"

void expect_probabilities(vec4 values, bvec4 kept, uint fault) {
    UNROLLED(c, 4u) {
        bool is_valid = !is_nan(values[c]) && values[c] >= 0.0 && values[c] <= 1.0;
        if (kept[c] && !is_valid) raise_fault(fault, 0u, floatBitsToUint(values[c]), 0u);
    }
}

void kernel(uint group, uint lane) {
    uint i = 4u * (group * WORKGROUP + lane);
    int count = int(args.count - i);
    if (PENALTY == PENALTY_BINARY) {
        bvec4 kept = HAS_MASK ? bvec4(load4_mask(i, count)) : bvec4(true);
        expect_probabilities(load4_x(i, count), kept, FAULT_PROBABILITY);
        expect_probabilities(load4_target(i, count), kept, FAULT_TARGET_PROBABILITY);
    }
    store4_losses(i, count, transpose(penalties(i, count))[0]);
}
