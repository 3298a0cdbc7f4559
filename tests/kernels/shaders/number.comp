void kernel(uint group, uint lane) { store_y(group, group + args.n[0]); }
