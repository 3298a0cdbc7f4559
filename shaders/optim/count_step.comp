void kernel(uint group, uint lane) {
    uint steps = load_steps(0u) + 1u;
    if (HAS_SKIP) steps -= min(load_skip(0u), 1u);
    store_steps(0u, steps);
}
