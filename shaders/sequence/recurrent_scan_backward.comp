// As the scan, with the gradient of a unit's state in each lane. The gates are worked out again from their projections.
#include "sequence/recurrent.glsl"

shared float vectors[4u * WORKGROUP];
#include "sequence/recurrent_product.glsl"

void kernel(uint group, uint lane) {
    uint row = lane / args.hidden, unit = lane % args.hidden, sequence = group * ROWS + row;
    uint own = sequence * args.hidden + unit;
    bool working = row < ROWS && sequence < args.batch;
    vec2 d = working ? vec2(HAS_DLAST_H ? load_dlast_h(own) : 0.0, HAS_DLAST_C ? load_dlast_c(own) : 0.0) : vec2(0.0);
    plan_product(lane, args.width, args.hidden);

    // A trip asks for its step's operands, and hides the wait behind the product of the step after.
    for (uint done = 0u; done <= args.steps; ++done) {
        uint token = (sequence + 1u) * args.steps - done - 1u;
        uint at = token * args.hidden + unit, gates_at = token * args.width + unit;
        int count = working && done < args.steps ? int(GATES) : 0;
        vec4 x = load4_gates(gates_at, args.hidden, count), m = load4_mixed(gates_at, args.hidden, count);
        vec2 state = count > 0 ? vec2(load_each_h(at), HAS_EACH_C ? load_each_c(at) : 0.0) : vec2(0.0);
        float dy = count > 0 && HAS_DY ? load_dy(at) : 0.0;
        if (done > 0u) {
            multiply(lane, done);
            if (working) d.x += product_at(row, unit);
        }
        if (count > 0) {
            Slopes slopes = retreat(x, m, state, d + vec2(dy, 0.0));
            store4_dgates(gates_at, args.hidden, count, slopes.x);
            if (HAS_DMIXED) store4_dmixed(gates_at, args.hidden, count, slopes.m);
            UNROLLED(gate, GATES) vectors[row * args.width + gate * args.hidden + unit] = slopes.m[gate];
            d = slopes.state;
        }
    }
    if (working) store_dh(own, d.x);
    if (working && HAS_DC) store_dc(own, d.y);
}
