// The top word of a 64-bit fraction times the size of the range. Over the whole range that is Philox's own word.
#include "philox.glsl"

void kernel(uint group, uint lane) {
    uint quad = group * WORKGROUP + lane;
    uvec4 draw = load4_draw(0u, 4), y = random_words(draw, quad);
    if (args.most != ~0u) {
        uvec4 size = uvec4(args.most + 1u), fine = philox(uvec4(quad, 1u, draw.zw), draw.xy), middle, fine_top, unused;
        umulExtended(y, size, y, middle);
        umulExtended(fine, size, fine_top, unused);
        y += uvec4(lessThan(middle + fine_top, middle));
    }
    store4_y(4u * quad, int(args.count - 4u * quad), y + args.low);
}
