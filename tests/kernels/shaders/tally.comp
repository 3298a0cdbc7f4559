void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i >= args.count) return;
    int x = load_x(i);
    atomic_add_counts(uint(abs(x)), 1u);
    atomic_min_summary(0u, x);
    atomic_max_summary(1u, x);
    atomic_or_summary(2u, x & 0xe);
    atomic_and_summary(3u, x | 0x30);
}
