// sigEncode of FIPS 204, for an item's first attempt that was not rejected. One workgroup an item.
// That attempt is the signature, so it is no longer secret. The signatures start as zeros.

void store_word(uint to, uint word) { ROLLED(i, 4u) store_signatures(to + i, word >> 8u * i); }

void kernel(uint place, uint lane) {
    uint item = load_pending(place), attempt = place * args.attempts, end = attempt + args.attempts;
    while (attempt < end && load_verdicts(attempt) != 0u) ++attempt;
    if (attempt == end || !check_index(item, args.items)) return;
    if (lane == 0u) store_valid(item, 1u);

    uint c_words = args.c_words, words = c_words + args.z_words;
    uint from = attempt * (args.z_words + 8u * args.k), to = item * (4u * words + args.omega + args.k);
    for (uint w = lane; w < words; w += WORKGROUP) {
        uint word = w < c_words ? load_challenges(attempt * c_words + w) : load_candidates(from + w - c_words);
        store_word(to + 4u * w, word);
    }

    // HintBitPack, with 32 hints to an invocation.
    if (lane >= 8u * args.k) return;
    from += args.z_words;
    to += 4u * words;
    uint listed = 0u;
    ROLLED(w, lane) listed += bitCount(load_candidates(from + w));
    for (uint hints = load_candidates(from + lane); hints != 0u && listed < args.omega; hints &= hints - 1u) {
        store_signatures(to + listed++, lane % 8u * 32u + findLSB(hints));
    }
    if (lane % 8u == 7u) store_signatures(to + args.omega + lane / 8u, listed);
}
