// The unsigned key by which a word sorts. Both zeros have one key, and so have all NaNs, above infinity.
uint key_of(uint word) {
    uint size = word << 1, ordered = word ^ (uint(int(word) >> 31) | 0x80000000u);
    return (!FLOATS ? word : size > 0xff000000u ? ~0u : size == 0u ? 0x80000000u : ordered) ^ args.flip;
}
