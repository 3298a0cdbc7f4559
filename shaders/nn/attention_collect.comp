// y = factor · (earlier + the parts of a split-K product), four elements to a lane. Rows that either lacks are zeros.
void kernel(uint group, uint lane) {
    uint quads = ceil_div(args.size, 4u), quad = group * WORKGROUP + lane, column = quad % quads * 4u;
    uint row = quad / quads % args.rows, head = quad / quads / args.rows, all_heads = args.batch * args.heads;
    if (head >= all_heads) return;
    int count = int(args.size - column);
    vec4 sum = vec4(0.0);
    if (HAS_EARLIER && row < args.earlier_rows) sum = load4_earlier((head * args.earlier_rows + row) * args.size + column, count);
    for (uint part = 0u; row < args.part_rows && part < args.split_k; ++part) {
        sum += load4_parts(((part * all_heads + head) * args.part_rows + row) * args.size + column, count);
    }
    uint start = head / args.heads * args.y_strides[0] + head % args.heads * args.y_strides[1] + row * args.y_strides[2];
    store4_y(start + column, count, args.factor * sum);
}
