// A router's top-k and softmax. A workgroup owns a token, and a lane finds the rank of an expert by counting those ahead of
// it. Of equal logits the first is ahead, and a NaN is ahead of all, so that it reaches the shares.
#include "math.glsl"

shared float scores[MAX_EXPERTS];
shared uvec4 keys[MAX_EXPERTS / 4u];
shared uint chosen[MAX_EXPERTS];

// An integer that is ordered as the float is.
uint key_of(float x) {
    uint bits = floatBitsToUint(x);
    return is_nan(x) ? 0xffffffffu : bits ^ (is_negative(x) ? 0xffffffffu : 0x80000000u);
}

float score_of(uint token, uint expert) { return load_logits(token * args.count + expert) + (HAS_BIAS ? load_bias(expert) : 0.0); }

void kernel(uint group, uint lane) {
    uint quads = ceil_div(args.count, 4u);
    for (uint quad = lane; quad < quads; quad += WORKGROUP) {
        uvec4 own = uvec4(0u);
        UNROLLED(c, 4u) if (4u * quad + c < args.count) {
            float score = score_of(group, 4u * quad + c);
            scores[4u * quad + c] = score;
            own[c] = key_of(score);
        }
        keys[quad] = own;
    }
    barrier();
    for (uint expert = lane; expert < args.count; expert += WORKGROUP) {
        uint key = key_of(scores[expert]), rank = 0u;
        for (uint quad = 0u; quad < quads; ++quad) {
            uvec4 others = keys[quad];
            UNROLLED(c, 4u) rank += uint(others[c] > key || others[c] == key && 4u * quad + c < expert);
        }
        chosen[rank] = expert;
    }
    barrier();
    for (uint slot = lane; slot < args.slots; slot += WORKGROUP) {
        float greatest = scores[chosen[0]], sum = 0.0;
        for (uint rank = 0u; rank < args.summed; ++rank) sum += exp(scores[chosen[rank]] - greatest);
        uint expert = chosen[slot], at = 2u * (group * args.slots + slot);
        float share = exp(scores[expert] - greatest) / sum * (HAS_GAINS ? load_gains(expert) : 1.0);
        store_routes(at, expert);
        store_routes(at + 1u, floatBitsToUint(share));
    }
}
