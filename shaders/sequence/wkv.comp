// A lane keeps in registers the part of a head's state that belongs to one channel of v. The vectors that all those
// lanes need come through shared memory, several tokens at a time.
#include "math.glsl"

const uint STAGE = QUADS > 16u ? 4u : 8u, STAGED = STAGE * QUADS;
shared vec4 receptances[STAGED], keys[STAGED], decays[STAGED], probes[STAGED], removals[STAGED];
shared float values[STAGE * WORKGROUP];

void kernel(uint group, uint lane) {
    uint parts = ceil_div(args.size, WORKGROUP), channel = group % parts * WORKGROUP + lane;
    uint head = group / parts % args.heads, width = args.heads * args.size;
    uint origin = group / parts / args.heads * args.pitch + head * args.size;
    bool working = channel < args.size;
    // RWKV-6's state is [key, value], and RWKV-7's is [value, key].
    uint stride = HAS_BONUS ? args.size : 1u;
    uint start = group / parts * args.size * args.size + channel * (HAS_BONUS ? 1u : args.size);
    vec4 state[QUADS];
    UNROLLED(q, QUADS) state[q] = load4_state(start + 4u * q * stride, stride, working ? int(args.size - 4u * q) : 0);

    for (uint begin = 0u; begin < args.tokens; begin += STAGE) {
        uint tokens = min(STAGE, args.tokens - begin);
        barrier();
        for (uint i = lane; i < tokens * QUADS; i += WORKGROUP) {
            uint column = i % QUADS * 4u, at = origin + (begin + i / QUADS) * width + column;
            int left = int(args.size - column);
            receptances[i] = load4_r(at, left);
            keys[i] = load4_k(at, left);
            decays[i] = load4_w(at, left);
            probes[i] = HAS_BONUS ? load4_bonus(head * args.size + column, left) : load4_a(at, left);
            if (HAS_B) removals[i] = load4_b(at, left);
        }
        UNROLLED(t, STAGE) values[t * WORKGROUP + lane] = working && t < tokens ? load_v(origin + (begin + t) * width + channel) : 0.0;
        barrier();
        ROLLED(t, tokens) {
            float value = values[t * WORKGROUP + lane];
            vec4 probed = vec4(0.0), sum = vec4(0.0);
            if (HAS_B) UNROLLED(q, QUADS) probed += state[q] * probes[t * QUADS + q];
            float recalled = sum4(probed);
            UNROLLED(q, QUADS) {
                uint i = t * QUADS + q;
                vec4 written = value * keys[i], next = state[q] * decays[i] + written;
                if (HAS_B) next += recalled * removals[i];
                sum += receptances[i] * (HAS_BONUS ? state[q] + probes[i] * written : next);
                state[q] = next;
            }
            if (working) store_y(origin + (begin + t) * width + channel, sum4(sum));
        }
    }
    UNROLLED(q, QUADS) store4_state(start + 4u * q * stride, stride, working ? int(args.size - 4u * q) : 0, state[q]);
}
