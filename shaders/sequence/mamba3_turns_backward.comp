#include "math.glsl"

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, sequence = i / args.tokens, head = sequence % args.heads;
    if (sequence >= args.batch * args.heads) return;
    uint token = sequence / args.heads * args.tokens + i % args.tokens, at = token * args.heads + head;
    float dt = load_dt(at), sum = 0.0;
    for (uint pair = 0u; pair < args.pairs; ++pair) {
        float rate = safe_tanh(load_angles((token * args.angle_heads + head % args.angle_heads) * args.pairs + pair));
        float slope = PI * load_dturns((sequence * args.pairs + pair) * args.tokens + i % args.tokens);
        store_dangles(at * args.pairs + pair, slope * dt * (1.0 - rate * rate));
        sum += slope * rate;
    }
    store_ddt(at, sum);
}
