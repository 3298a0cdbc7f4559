// The tile of the result and the stretch of k that a workgroup takes.

// Neighbouring workgroups go down a band of this many tiles, so that they share their operands in the cache.
const uint BAND = 8u;

struct Job {
    // The tile's corner, and the stretch.
    uint row, column, begin, end;
    // Where its matrix starts in a, in b, and in y or the partial sums.
    uint a, b, y;
};

Job find_job(uint group) {
    uint down = ceil_div(args.m, TILE_M), across = ceil_div(args.n, TILE_N), batches = args.batches[0] * args.batches[1];
    uint tile = group % (down * across), matrix = group / (down * across), split = matrix / batches;
    uint top = tile / (BAND * across) * BAND, height = min(BAND, down - top), place = tile - top * across;
    uint inner = matrix % args.batches[0], outer = matrix % batches / args.batches[0];
    return Job(
        (top + place % height) * TILE_M, place / height * TILE_N,
        split * args.depth, min((split + 1u) * args.depth, args.k),
        inner * args.a_strides[1] + outer * args.a_strides[2], inner * args.b_strides[1] + outer * args.b_strides[2],
        matrix * args.m * args.n);
}
