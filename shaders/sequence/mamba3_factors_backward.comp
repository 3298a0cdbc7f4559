#include "math.glsl"

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, sequence = i / args.tokens, place = i % args.tokens;
    if (sequence >= args.batch * args.heads) return;
    uint span = args.lines / args.rank, token = sequence * args.chunks * span + place, chunk = token / span;
    // The gradients of the trapezoid's two parts: this token's own, and the one that it gives to the token before.
    float own = 0.0, given = 0.0;
    for (uint line = token * args.rank; line < (token + 1u) * args.rank; ++line) {
        own += load_dfactors(2u * line) + load_dfactors(2u * line + 1u);
        if (place > 0u) given += load_dfactors(2u * (line - args.rank) + 1u);
    }
    uint at = (sequence / args.heads * args.tokens + place) * args.heads + sequence % args.heads;
    float blend = sigmoid(load_trap(at)), rest = sigmoid(-load_trap(at));
    store_ddt(at, own * blend + given * rest);
    store_dtrap(at, (own - given) * load_dt(at) * blend * rest);
    store_da_dt(at, load_dwithin(token) + load_dwhole(chunk) * load_reach((chunk + 1u) * args.lines - 1u));
}
