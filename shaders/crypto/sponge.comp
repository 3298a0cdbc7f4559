// The sponge of FIPS 202 over public bytes: for each item its head, then the label, then its message.
//
// A step is one permutation. A launch makes some of an item's steps, and leaves its state for the next launch.
// With TEAM a workgroup shares an item, and otherwise each invocation has its own.
#include "crypto/keccak.glsl"
#include "crypto/keccak_team.glsl"

// The item's number; where its message starts in `bytes`; and where in the sponge's input it starts and ends.
uint item, start, prefix, total;

uint aligned_word(uint at) { return pack_b8(load4_bytes(at, 4)); }

// Four bytes of the input from `at`, with the first bits of the padding.
uint input_word(uint at) {
    uint from = start + at - prefix, shift = from % 4u * 8u, word = 0u;
    if (at >= prefix && at + 4u <= total && from + 7u < args.size) {
        return aligned_word(from & ~3u) >> shift | aligned_word(from + 3u & ~3u) << 1 << 31u - shift;
    }
    [[dont_unroll]] for (uint i = at; i < at + 4u && i <= total; ++i) {
        uint byte = args.suffix;
        if (i < args.head_len) byte = load_heads(item * args.head_stride + i);
        else if (i < prefix) byte = load_label(i - args.head_len);
        else if (i < total) byte = load_bytes(start + i - prefix);
        word |= byte << 8u * (i - at);
    }
    return word;
}

void stage_input(uint at) {
    uint from = start + at - prefix;
    if (at >= prefix && at + 4u * args.rate <= total && from % 4u == 0u) {
        for (uint w = 0u; w < args.rate; ++w) staged(w) = aligned_word(from + 4u * w);
    } else {
        ROLLED(w, args.rate) staged(w) = input_word(at + 4u * w);
    }
}

void store_word(uint at, uint word) {
    uint to = item * args.out_len + at;
    if (args.out_len % 4u == 0u) store4_digests(to, 4, unpack_b8(word));
    else ROLLED(i, min(4u, args.out_len - at)) store_digests(to + i, word >> 8u * i);
}

void kernel(uint group, uint lane) {
    item = TEAM ? group : group * WORKGROUP + lane;
    if (item >= args.count) return;
    uint len = args.places > 0u ? load_spans(item) : args.width;
    if (!check_index(len, args.width + 1u)) len = 0u;
    start = args.places > 1u ? load_spans(args.count + item) : item * args.stride;
    prefix = args.head_len + args.label_len;
    total = prefix + len;

    // Step `last` absorbs the padding, and gives the first block of output.
    uint block = 4u * args.rate, last = total / block, steps = last + ceil_div(args.out_len, block);
    uint end = min(steps, args.first + args.steps), saved = item * STATE_WORDS;
    if (args.first >= end) return;

    if (TEAM) {
        uint word = args.first > 0u && lane < STATE_WORDS ? load_states(saved + lane) : 0u;
        for (uint turn = args.first; turn < end; ++turn) {
            if (turn <= last && lane < args.rate) word ^= input_word(turn * block + 4u * lane);
            if (turn == last && lane == args.rate - 1u) word ^= 0x80000000u;
            word = team_permute(word, lane);
            uint at = (turn - last) * block + 4u * lane;
            if (turn >= last && lane < args.rate && at < args.out_len) store_word(at, word);
        }
        if (end < steps && lane < STATE_WORDS) store_states(saved + lane, word);
        return;
    }

    clear_state();
    if (args.first > 0u) {
        ROLLED(w, STATE_WORDS) staged(w) = load_states(saved + w);
        absorb(STATE_WORDS);
    }
    for (uint turn = args.first; turn < end; ++turn) {
        if (turn <= last) {
            stage_input(turn * block);
            if (turn == last) staged(args.rate - 1u) ^= 0x80000000u;
            absorb(args.rate);
        }
        permute();
        if (turn >= last || turn + 1u == end) stage_state();
        if (turn >= last) {
            uint at = (turn - last) * block;
            ROLLED(w, min(args.rate, ceil_div(args.out_len - at, 4u))) store_word(at + 4u * w, staged(w));
        }
    }
    if (end < steps) ROLLED(w, STATE_WORDS) store_states(saved + w, staged(w));
}
