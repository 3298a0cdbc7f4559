// Phases are fractions of a turn in 32 bits. Their sums wrap exactly, so they lose nothing however long the sequence.
#include "math.glsl"

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, phase = i / args.tokens, pair = phase % args.pairs, sequence = phase / args.pairs;
    if (sequence >= args.batch * args.heads) return;
    uint head = sequence % args.heads, token = sequence / args.heads * args.tokens + i % args.tokens;
    float angle = load_angles((token * args.angle_heads + head % args.angle_heads) * args.pairs + pair);
    float turns = 0.5 * safe_tanh(angle) * load_dt(token * args.heads + head);
    uint start = HAS_START && i % args.tokens == 0u ? load_start(phase) : 0u;
    store_turns(i, start + 2u * uint(int(roundEven((turns - roundEven(turns)) * 2147483648.0))));
}
