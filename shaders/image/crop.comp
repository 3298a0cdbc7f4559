#include "image/border.glsl"

// Far enough to miss any image, and near enough that no sum wraps.
int corner(uint i) { return HAS_CORNERS ? clamp(load_corners(i % args.corners_len), -(1 << 30), 1 << 30) : 0; }

void kernel(uint group, uint lane) {
    uint quads = (args.size[1] + 3u) / 4u, quad = group * WORKGROUP + lane, line = quad / quads;
    uint column = quad % quads * 4u, row = line % args.size[0], plane = line / args.size[0], image = plane / args.channels;
    if (plane >= args.planes) return;
    if (HAS_VERTICAL && load_vertical(image % args.flips_len[0]) != 0u) row = args.size[0] - 1u - row;
    bool mirrored = HAS_HORIZONTAL && load_horizontal(image % args.flips_len[1]) != 0u;
    int source = bordered(corner(2u * image) + int(row), args.height), left = corner(2u * image + 1u);
    vec4 y;
    UNROLLED(c, 4u) {
        int across = int(mirrored ? args.size[1] - 1u - column - c : column + c);
        y[c] = pixel_at(plane, source, bordered(left + across, args.width));
    }
    store4_y(line * args.size[1] + column, int(args.size[1] - column), y);
}
