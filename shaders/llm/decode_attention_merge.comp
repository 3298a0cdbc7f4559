// Joins the splits of Flash-Decoding: O = Σ exp(mᵢ − m)·Oᵢ / Σ exp(mᵢ − m)·lᵢ. A workgroup owns QUADS quads of a head. Its lanes
// share the splits in PARTS, since one lane would wait for each load in turn.
#include "math.glsl"

const uint PARTS = WORKGROUP / QUADS;
shared vec4 part_results[WORKGROUP];
shared vec2 part_states[WORKGROUP];

float row_max = LOWEST, row_sum = 0.0;
vec4 whole = vec4(0.0);

void absorb(vec2 state, vec4 result) {
    float new_max = max(row_max, state.x), rescale = exp2(row_max - new_max), weight = exp2(state.x - new_max);
    row_max = new_max;
    row_sum = rescale * row_sum + weight * state.y;
    whole = rescale * whole + weight * result;
}

void kernel(uint group, uint lane) {
    uint strips = ceil_div(args.size, 4u * QUADS), row = group / strips, column = 4u * (group % strips * QUADS + lane % QUADS);
    int left = int(args.size - column);
    for (uint i = row * args.splits + lane / QUADS; i < (row + 1u) * args.splits; i += PARTS) {
        absorb(vec2(load_softmax_state(2u * i), load_softmax_state(2u * i + 1u)), load4_partials(i * args.size + column, left));
    }
    part_results[lane] = whole;
    part_states[lane] = vec2(row_max, row_sum);
    barrier();
    if (lane >= QUADS) return;
    UNROLLED(part, PARTS - 1u) absorb(part_states[lane + (part + 1u) * QUADS], part_results[lane + (part + 1u) * QUADS]);
    store4_y(row * args.size + column, left, row_sum == 0.0 ? vec4(0.0) : whole / row_sum);
}
