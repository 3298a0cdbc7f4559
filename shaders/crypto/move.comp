// One invocation a word. One of the two sources is present, and one of the two targets.

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, row = i / args.words, w = i % args.words;
    if (row >= args.count) return;
    uint source = HAS_PICKS ? load_picks(row) : row;
    if (!check_index(source, args.sources)) return;
    uint from = source * args.from_stride, to = row * args.to_stride;
    uint word = HAS_FROM_SECRET ? load_from_secret(from + w) : pack_b8(load4_from_bytes(from + 4u * w, 4));
    if (HAS_TO_SECRET) store_to_secret(to + w, word);
    else store4_to_bytes(to + 4u * w, 4, unpack_b8(word));
}
