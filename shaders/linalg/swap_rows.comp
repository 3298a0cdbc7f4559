// LAPACK's laswp. A lane owns a column of x outside the panel, or else the row numbers.
void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, others = args.columns - args.width;
    uint item = i / (others + 1u), own = i % (others + 1u), column = own < args.start ? own : own + args.width;
    if (item >= args.batch) return;
    for (uint k = args.start; k < args.start + args.width; ++k) {
        uint row = item * args.rows + k, other = row + load_pivots(item * args.columns + k - args.start);
        if (other == row) continue;
        if (own == others) {
            int upper = load_order(row), lower = load_order(other);
            store_order(row, lower);
            store_order(other, upper);
        } else {
            float upper = load_x(row * args.columns + column), lower = load_x(other * args.columns + column);
            store_x(row * args.columns + column, lower);
            store_x(other * args.columns + column, upper);
        }
    }
}
