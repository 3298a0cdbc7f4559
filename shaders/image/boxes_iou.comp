#include "image/boxes.glsl"

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, row = i / args.columns, image = row / args.rows;
    if (image >= args.batch) return;
    vec2 areas = overlap(load4_a(4u * row, 4), load4_b(4u * (image * args.columns + i % args.columns), 4));
    store_y(i, areas == vec2(0.0) ? NAN : areas.x / areas.y);
}
