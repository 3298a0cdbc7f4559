void kernel(uint group, uint lane) { store_steps(0u, load_steps(0u) + 1u); }
