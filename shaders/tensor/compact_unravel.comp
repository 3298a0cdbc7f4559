void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, size = 1u, stride = 1u;
    if (i >= args.count * args.rank) return;
    // Push constants may be indexed only by what all lanes agree on.
    UNROLLED(axis, AXES) if (axis == i % args.rank) {
        size = args.shape[axis];
        stride = args.strides[axis];
    }
    int position = load_positions(i / args.rank);
    store_y(i, position < 0 ? position : int(uint(position) / stride % size));
}
