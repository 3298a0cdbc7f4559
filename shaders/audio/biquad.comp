// A lane runs through its samples from rest, a scan gives it its true state, and it runs through them again.
#include "audio/biquad.glsl"

vec4 held[QUADS];

vec2 run(vec2 state, const bool writes) {
    vec2 pole = pair_at(POLE), outputs = pair_at(OUTPUTS);
    float direct = load_table(entry + DIRECT);
    UNROLLED(j, QUADS) UNROLLED(c, 4u) {
        float x = held[j][c];
        if (writes) held[j][c] = direct * x + dot(outputs, state);
        state = times(pole, state) + vec2(x, 0.0);
    }
    return state;
}

void kernel(uint group, uint lane) {
    uint at = (group % args.tiles * WORKGROUP + lane) * 4u * QUADS, start = group / args.tiles * args.samples + at;
    int left = int(args.samples - at);
    UNROLLED(j, QUADS) held[j] = load4_x(start + 4u * j, left - int(4u * j));
    if (HAS_Y) {
        choose_section(args.section);
        vec2 state = HAS_STARTS && lane == 0u ? vec2(load_starts(2u * group), load_starts(2u * group + 1u)) : vec2(0.0);
        scan(run(state, false), lane, 0u);
        run(lane == 0u ? state : states[lane - 1u], true);
        UNROLLED(j, QUADS) store4_y(start + 4u * j, left - int(4u * j), held[j]);
    }
    if (HAS_ENDS) {
        choose_section(args.next);
        scan(run(vec2(0.0), false), lane, 0u);
        if (lane < 2u) store_ends(2u * group + lane, states[WORKGROUP - 1u][lane]);
    }
}
