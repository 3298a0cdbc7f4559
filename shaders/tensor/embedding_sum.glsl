// One quad of the sum of the sorted rows from `begin` to `end`. Eight loads at a time hide their latency.
vec4 sum_sorted(uint begin, uint end, uint column) {
    vec4 sum = vec4(0.0);
    for (uint start = begin; start < end; start += 8u) {
        uint rows[8];
        UNROLLED(j, 8u) rows[j] = load_order(min(start + j, end - 1u));
        UNROLLED(j, 8u) sum += load4_dy(rows[j] * args.width + column, start + j < end ? int(args.width - column) : 0);
    }
    return sum;
}
