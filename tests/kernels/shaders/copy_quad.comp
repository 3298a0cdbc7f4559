void kernel(uint group, uint lane) { store16_y(args.to, load16_x(args.from)); }
