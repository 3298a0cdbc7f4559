// RejBoundedPoly of FIPS 204, packed as skEncode has it. One invocation a polynomial.
// Which half-bytes are rejected steers it, as the standard allows; the values kept do not.

void kernel(uint group, uint lane) {
    uint p = group * WORKGROUP + lane, item = p / args.polys;
    if (item >= args.count) return;
    uint bits = args.eta_bits, to = item * args.key_stride + p % args.polys * 8u * bits;
    uint word = 0u, filled = 0u, found = 0u;
    for (uint at = 0u; found < 256u && check_index(at / 8u, STREAM_WORDS); ++at) {
        uint nibble = load_streams(p * STREAM_WORDS + at / 8u) >> at % 8u * 4u & 15u;
        if (nibble >= (bits == 3u ? 15u : 9u)) continue;
        // The coefficient is eta less this, and is stored as eta less itself. The product divides by 5.
        uint field = bits == 3u ? nibble - 5u * (205u * nibble >> 10) : nibble;
        word |= field << filled;
        filled += bits;
        ++found;
        if (filled >= 32u) {
            store_small(to++, word);
            filled -= 32u;
            word = field >> bits - filled;
        }
    }
}
