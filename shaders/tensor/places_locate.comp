const bool DENSE = false;
#include "tensor/strided.glsl"

void kernel(uint group, uint lane) {
    Quad quad = locate(group, lane, 0u);
    uvec4 indices = load4_indices(quad.index, quad.count);
    uvec4 places = HAS_EARLIER ? load4_earlier(quad.index, quad.count)
                               : offset_of(quad, args.steps) + uvec4(0, 1, 2, 3) * args.steps[0];
    UNROLLED(c, 4u) if (int(c) < quad.count) {
        uint index = indices[c];
        // An index that is too negative stays as it came, for the error.
        if (WRAPS && int(index) < 0 && int(index + args.size) >= 0) index += args.size;
        bool known = SIGNED ? check_index(int(index), args.size) : check_index(index, args.size);
        places[c] = known && places[c] < args.rows ? places[c] + index * args.step : args.rows;
    }
    store4_places(quad.index, quad.count, places);
}
