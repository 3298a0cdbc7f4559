void kernel(uint group, uint lane) { store_steps(0u, load_steps(0u) + uint(load_skip(0u) == 0u)); }
