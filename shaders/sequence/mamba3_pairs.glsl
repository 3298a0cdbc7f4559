// A lane takes one pair of one head's token, in each rank.
#include "math.glsl"

struct Pair {
    // Of batch times heads, of the sequence's tokens, and of all tokens.
    uint sequence, place, token;
    uint head, index, phase;
    uvec2 columns;
};

Pair pair_of(uint item) {
    uint count = args.size / 2u, index = item % count, place = item / count % args.padded, sequence = item / count / args.padded;
    return Pair(sequence, place, sequence / args.heads * args.tokens + place, sequence % args.heads, index,
        (sequence * args.pairs + index) * args.tokens + place, HALVES ? index + uvec2(0u, count) : 2u * index + uvec2(0u, 1u));
}

// Where its elements lie in the keys and the queries.
uvec2 line_of(Pair pair, uint r) { return ((pair.sequence * args.padded + pair.place) * args.rank + r) * args.size + pair.columns; }

// (sin, cos).
vec2 turn_of(Pair pair) {
    uint phase = pair.index < args.pairs ? load_phases(pair.phase) : 0u, quadrant = (phase + 0x20000000u) >> 30;
    return sin_cos_in_quadrant(quadrant, float(int(phase - (quadrant << 30))) * (2.0 * PI / 4294967296.0));
}

// Turns a key's pair and a query's.
vec4 turned(vec4 both, vec2 turn) { return turn.y * both + turn.x * vec4(-both.y, both.x, -both.w, both.z); }
