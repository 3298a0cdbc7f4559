void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, image = i / args.pixels;
    if (image >= args.batch) return;
    uint label = load_labels(i);
    bool known = label < args.classes;
    float alpha = load_alpha(image % args.alpha_len);
    if (known && args.columns == 4u) alpha *= load_palette(4u * label + 3u);
    UNROLLED(k, 3u) {
        uint at = i + (2u * image + k) * args.pixels;
        float x = load_x(at);
        store_y(at, known ? mix(x, load_palette(label * args.columns + k), alpha) : x);
    }
}
