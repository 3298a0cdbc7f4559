void kernel(uint group, uint lane) {
    UNROLLED(j, QUADS) {
        uint i = 4u * ((group * QUADS + j) * WORKGROUP + lane);
        int count = int(args.count - i);
        store4_sum(i, count, load4_sum(i, count) + load4_x(i, count));
    }
}
