void kernel(uint group, uint lane) {
    uint channel = group * WORKGROUP + lane;
    if (channel >= args.channels || load_skip(0u) != 0u) return;
    if (HAS_COUNT && channel == 0u) store_count(0u, load_count(0u) + 1);
    store_means(channel, (1.0 - args.momentum) * load_means(channel) + args.momentum * load_moments(channel));
    store_variances(channel, (1.0 - args.momentum) * load_variances(channel) + args.momentum * load_unbiased(channel));
}
