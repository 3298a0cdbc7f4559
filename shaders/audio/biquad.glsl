// A section's state is a number u + v j with j² = q, and a step multiplies it by the pole and adds the sample.
// `Section::table` in src/ops/audio/biquad.rs lays out the table.

const uint GAP = 0u, DIRECT = 1u, POLE = 2u, OUTPUTS = 4u, POWERS = 6u, LEVELS = 7u;

shared vec2 states[WORKGROUP];

// The start of the section in the table, and its q.
uint entry;
float gap;

void choose_section(uint section) {
    entry = section * ENTRY;
    gap = load_table(entry + GAP);
}

vec2 pair_at(uint at) { return vec2(load_table(entry + at), load_table(entry + at + 1u)); }
vec2 times(vec2 a, vec2 b) { return vec2(a.x * b.x + gap * a.y * b.y, a.x * b.y + a.y * b.x); }

// Given what each lane's run adds to the state, leaves in `states` the state after each run. A run multiplies the
// state by power `level`, two runs by the next, and so on.
void scan(vec2 state, uint lane, uint level) {
    UNROLLED(k, LEVELS) {
        barrier();
        states[lane] = state;
        barrier();
        if (lane >= 1u << k) state += times(pair_at(POWERS + 2u * (level + k)), states[lane - (1u << k)]);
    }
    barrier();
    states[lane] = state;
    barrier();
}
