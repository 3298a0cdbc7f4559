// A lane walks down one column of a chunk's matrix: what one line gives to each later one. So a decay is the
// exponential of a plain sum, and never of a difference of running sums, which would lose its digits.
#include "math.glsl"

struct Column {
    // Its line in the chunk, that line's token in the chunk, and the chunk's first token in the sequence.
    uint line, token, origin;
    // Where the column starts, and where the scalars of the chunk's first token lie.
    uint top, scalars;
    // The trapezoid gives a token one factor in its own output, and adds the next token's part for all later ones.
    float own, later, skip;
};

Column column_of(uint item) {
    Column c;
    uint chunk = item / args.lines, sequence = chunk / args.chunks, head = sequence % args.heads;
    c.line = item % args.lines;
    c.token = c.line / args.rank;
    c.origin = chunk % args.chunks * (args.lines / args.rank);
    c.top = chunk * args.lines * args.lines + c.line;
    c.scalars = (sequence / args.heads * args.tokens + c.origin) * args.heads + head;
    uint place = c.origin + c.token, at = c.scalars + c.token * args.heads, next = at + args.heads;
    c.own = place < args.tokens ? load_dt(at) * sigmoid(load_trap(at)) : 0.0;
    c.later = c.own + (place + 1u < args.tokens ? load_dt(next) * sigmoid(-load_trap(next)) : 0.0);
    c.skip = HAS_SKIP ? load_skip(head) : 0.0;
    return c;
}

// Lines are taken in runs, whose loads are in flight together.
const uint RUN = 8u;

// What a line adds to the logarithm of the decay: its token's a_dt, if it is that token's first.
float decay_step(Column c, uint line) {
    uint token = line / args.rank;
    bool counts = line < args.lines && token * args.rank == line && c.origin + token < args.tokens;
    return counts ? load_a_dt(c.scalars + token * args.heads) : 0.0;
}

bool is_reached(Column c, uint line) { return line >= c.token * args.rank && line < args.lines; }
bool is_later(Column c, uint line) { return line >= (c.token + 1u) * args.rank; }
