// Each input gathers from the outputs, so there are no atomics and the order is fixed.
#include "nn/pool.glsl"

// The first output whose window ends, or begins, after input `i`.
uint first_past(const uint axis, uint i, const bool ends) {
    uint low = 0u, high = args.outputs[axis];
    if (SLIDES) {
        uint reach = ends ? (args.size[axis] - 1u) * args.dilation[axis] + 1u : 0u, place = i + args.padding[axis];
        return place < reach ? 0u : min((place - reach) / args.stride[axis] + 1u, high);
    }
    while (low < high) {
        uint middle = (low + high) / 2u;
        Window window = window_of(axis, middle);
        if ((ends ? window.end : window.begin) > i) high = middle; else low = middle + 1u;
    }
    return low;
}

void gather_quad(uvec2 begin, uvec2 end) {
    ivec4 own = ivec4(pixel.x * args.inputs[1] + pixel.y);
    vec4 dx = vec4(0.0);
    for (uint row = begin.x; row < end.x; ++row) {
        float row_weight = weight_in(window_of(0u, row), pixel.x);
        for (uint column = begin.y; column < end.y; ++column) {
            vec4 dy = load4_dy(PIXEL(args.outputs, row, column));
            if (POOLING == POOLING_MAX) dx += mix(vec4(0.0), dy, equal(load4_winners(PIXEL(args.outputs, row, column)), own));
            else dx += row_weight * weight_in(window_of(1u, column), pixel.y) * dy;
        }
    }
    store4_dx(PIXEL(args.inputs, pixel.x, pixel.y), dx);
}

void kernel(uint group, uint lane) {
    if (!find_pixel(group, lane, args.inputs)) return;
    uvec2 begin = uvec2(first_past(0u, pixel.x, true), first_past(1u, pixel.y, true));
    uvec2 end = uvec2(first_past(0u, pixel.x, false), first_past(1u, pixel.y, false));
    EACH_QUAD gather_quad(begin, end);
}
