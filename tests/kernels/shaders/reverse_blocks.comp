void kernel(uint group, uint lane) {
    uint block = group * WORKGROUP + lane;
    if (block < args.blocks) UNROLLED(i, 3u) store_block_y(block, i, load_block_x(block, args.last - i));
}
