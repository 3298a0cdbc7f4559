void kernel(uint group, uint lane) { store_y(0u, load_key(0u)); }
