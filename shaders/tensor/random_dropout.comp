#include "philox.glsl"

void kernel(uint group, uint lane) {
    uint quad = group * WORKGROUP + lane;
    int count = int(args.count - 4u * quad);
    vec4 x = load4_x(4u * quad, count), u = unit_interval(random_words(load4_draw(0u, 4), quad));
    store4_y(4u * quad, count, mix(x * args.scale, vec4(0.0), lessThan(u, vec4(args.p))));
}
