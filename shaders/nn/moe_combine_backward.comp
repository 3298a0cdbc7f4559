// LANES lanes share a route.
#include "reduce.glsl"

void kernel(uint group, uint lane) {
    uint route = group * (WORKGROUP / LANES) + lane / LANES;
    bool live = route < args.tokens * args.k;
    float product = 0.0;
    if (live) {
        uint start = load_slots(route) * args.width;
        float weight = load_weights(route);
        for (uint column = lane % LANES * 4u; column < args.width; column += 4u * LANES) {
            int count = int(args.width - column);
            vec4 dy = load4_dy(route / args.k * args.width + column, count);
            product += dot(dy, load4_x(start + column, count));
            store4_dx(start + column, count, weight * dy);
        }
    }
    product = team_sum(product, lane, LANES);
    if (live && lane % LANES == 0u) store_dweights(route, product);
}
