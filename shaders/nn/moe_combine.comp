// Each token gathers its own routes, so there are no atomics and the order is fixed.
void kernel(uint group, uint lane) {
    uint row_quads = (args.width + 3u) / 4u, quad = group * WORKGROUP + lane;
    uint token = quad / row_quads, column = quad % row_quads * 4u;
    if (token >= args.tokens) return;
    int count = int(args.width - column);
    vec4 sum = vec4(0.0);
    for (uint route = token * args.k; route < (token + 1u) * args.k; ++route) {
        sum += (HAS_WEIGHTS ? load_weights(route) : 1.0) * load4_x(load_slots(route) * args.width + column, count);
    }
    store4_y(token * args.width + column, count, sum);
}
