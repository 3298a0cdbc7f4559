void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, place = load_place(0u);
    if (i >= args.rows * args.width || place >= args.capacity) return;
    store_table((place + i / args.width) % args.capacity * args.width + i % args.width, load_x(i));
}
