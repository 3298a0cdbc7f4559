// A team takes one row of a state.
#include "reduce.glsl"

void kernel(uint group, uint lane) {
    uint row = group * (WORKGROUP / LANES) + lane / LANES, sequence = row / args.width, channel = row % args.width;
    bool working = sequence < args.batch * args.heads;
    uint size = working ? args.size : 0u, begin = lane % LANES * 4u;
    for (uint i = begin; i < size; i += 4u * LANES) {
        int left = int(size - i);
        vec4 old = vec4(0.0), fresh = vec4(0.0);
        for (uint line = sequence * args.rank; line < (sequence + 1u) * args.rank; ++line) {
            old += load_old_values(line * args.width + channel) * load4_old_keys(line * size + i, left);
            fresh += load_values(line * args.width + channel) * load4_keys(line * size + i, left);
        }
        float dt = load_dt(sequence), trap = load_trap(sequence);
        vec4 carried = exp(load_a_dt(sequence)) * (load4_state(row * size + i, left) + dt * sigmoid(-trap) * old);
        store4_state(row * size + i, left, carried + dt * sigmoid(trap) * fresh);
    }
    for (uint r = 0u; r < args.rank; ++r) {
        uint line = sequence * args.rank + r, at = line * args.width + channel;
        float sum = 0.0;
        for (uint i = begin; i < size; i += 4u * LANES) {
            sum += dot(load4_state(row * size + i, int(size - i)), load4_queries(line * size + i, int(size - i)));
        }
        sum = team_sum(sum, lane, LANES);
        if (working && begin == 0u) store_y(at, sum + (HAS_SKIP ? load_skip(sequence % args.heads) * load_values(at) : 0.0));
    }
}
