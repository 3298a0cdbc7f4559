// One invocation a state.
#include "crypto/keccak.glsl"

void kernel(uint group, uint lane) {
    uint item = group * WORKGROUP + lane, start = 4u * STATE_WORDS * item;
    if (item >= args.count) return;
    ROLLED(w, STATE_WORDS) staged(w) = pack_b8(load4_x(start + 4u * w, 4));
    clear_state();
    absorb(STATE_WORDS);
    permute();
    stage_state();
    ROLLED(w, STATE_WORDS) store4_y(start + 4u * w, 4, unpack_b8(staged(w)));
}
