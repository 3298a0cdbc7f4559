void kernel(uint group, uint lane) { store_y(group, 2.0 * load_x((group + args.by) % args.count)); }
