// One workgroup a row, with a tile for each lane.
#include "audio/biquad.glsl"

void kernel(uint row, uint lane) {
    choose_section(args.section);
    vec2 carried = vec2(0.0);
    for (uint base = 0u; base < args.tiles; base += WORKGROUP) {
        uint at = 2u * (row * args.tiles + base + lane);
        bool inside = base + lane < args.tiles;
        vec2 state = inside ? vec2(load_ends(at), load_ends(at + 1u)) : vec2(0.0);
        if (lane == 0u) state += times(pair_at(POWERS + 2u * LEVELS), carried);
        scan(state, lane, LEVELS);
        state = lane == 0u ? carried : states[lane - 1u];
        carried = states[WORKGROUP - 1u];
        if (inside) UNROLLED(c, 2u) store_starts(at + c, state[c]);
    }
}
