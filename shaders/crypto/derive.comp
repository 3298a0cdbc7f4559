// The sponge over secret words: for each item its secret, its public words, and a nonce that counts its streams.
// One invocation a stream. Only lengths steer it.
#include "crypto/keccak.glsl"

void kernel(uint group, uint lane) {
    uint stream = group * WORKGROUP + lane, item = stream / args.streams;
    if (item >= args.count) return;
    uint total = args.words + args.known_words, last = total / args.rate;
    uint tail = args.nonce + stream % args.streams | args.suffix << 8u * args.nonce_bytes;

    clear_state();
    ROLLED(turn, last + ceil_div(args.out_words, args.rate)) {
        if (turn <= last) {
            ROLLED(w, args.rate) {
                uint at = turn * args.rate + w, word = at == total ? tail : 0u;
                if (at < args.words) word = load_secrets(item * args.stride + at);
                else if (at < total) word = pack_b8(load4_known(item * args.known_stride + 4u * (at - args.words), 4));
                staged(w) = word;
            }
            if (turn == last) staged(args.rate - 1u) ^= 0x80000000u;
            absorb(args.rate);
        }
        permute();
        if (turn >= last) {
            uint at = (turn - last) * args.rate;
            stage_state();
            ROLLED(w, min(args.rate, args.out_words - at)) store_derived(stream * args.out_words + at + w, staged(w));
        }
    }
}
