// A lane keeps the state of one unit of one sequence, and all lanes share each step's product.
#include "sequence/recurrent.glsl"

shared float vectors[WORKGROUP];
#include "sequence/recurrent_product.glsl"

void kernel(uint group, uint lane) {
    uint row = lane / args.hidden, unit = lane % args.hidden, sequence = group * ROWS + row;
    uint own = sequence * args.hidden + unit;
    bool working = row < ROWS && sequence < args.batch;
    int count = working ? int(GATES) : 0;
    vec4 bias = HAS_BIAS ? load4_bias(unit, args.hidden, count) : vec4(0.0);
    vec2 state = working ? vec2(load_h(own), HAS_C ? load_c(own) : 0.0) : vec2(0.0);
    plan_product(lane, args.hidden, args.width);

    for (uint token = sequence * args.steps, step = 0u; step < args.steps; ++step, ++token) {
        uint at = token * args.hidden + unit, gates_at = token * args.width + unit;
        // Asked for before the product, which hides the wait.
        vec4 x = load4_gates(gates_at, args.hidden, count), m = bias;
        vectors[lane] = state.x;
        multiply(lane, step);
        if (working) {
            UNROLLED(gate, GATES) m[gate] += product_at(row, gate * args.hidden + unit);
            if (HAS_MIXED) store4_mixed(gates_at, args.hidden, count, m);
            if (HAS_EACH_H) store_each_h(at, state.x);
            if (HAS_EACH_C) store_each_c(at, state.y);
            state = advance(x, m, state);
            store_y(at, state.x);
        }
    }
    if (working) store_last_h(own, state.x);
    if (working && HAS_LAST_C) store_last_c(own, state.y);
}
