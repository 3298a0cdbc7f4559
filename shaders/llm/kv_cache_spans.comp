void kernel(uint group, uint lane) {
    uint sequence = group * WORKGROUP + lane;
    if (sequence >= args.batch) return;
    uint keys = min(load_lengths(sequence) + args.ahead, args.capacity);
    uvec2 starts = sequence * uvec2(args.tokens, args.capacity);
    store16_spans(4u * sequence, starts.xxyy + uvec4(0u, args.tokens, 0u, keys));
}
