// A lane turns four pairs, or copies a quad of what lies past the pairs.
#include "nn/rope_angle.glsl"

void kernel(uint group, uint lane) {
    uint turning = ceil_div(args.pairs, 4u), row_items = turning + ceil_div(args.width - 2u * args.pairs, 4u);
    uint item = (group * WORKGROUP + lane) % row_items, row = (group * WORKGROUP + lane) / row_items;
    uvec3 at = uvec3(row % args.shape[0], row / args.shape[0] % args.shape[1], row / args.shape[0] / args.shape[1]);
    if (at.z >= args.shape[2]) return;
    uint from = at.x * args.x_strides[0] + at.y * args.x_strides[1] + at.z * args.x_strides[2], to = row * args.width;
    if (item >= turning) {
        uint column = 2u * args.pairs + 4u * (item - turning);
        store4_y(to + column, int(args.width - column), load4_x(from + column, int(args.width - column)));
        return;
    }

    uint pair = 4u * item, place = at.x * args.position_strides[0] + at.y * args.position_strides[1] + at.z * args.position_strides[2];
    int left = int(args.pairs - pair);
    uvec2 columns = HALVES ? uvec2(pair, args.pairs + pair) : 2u * pair + uvec2(0, 4);
    ivec2 counts = HALVES ? ivec2(left) : 2 * left - ivec2(0, 4);
    vec4 a = load4_x(from + columns.x, counts.x), b = load4_x(from + columns.y, counts.y), sines, cosines;
    uvec4 high = load4_table(pair, left), low = load4_table(args.pairs + pair, left);
    uvec4 section = load4_table(2u * args.pairs + pair, left);
    UNROLLED(c, 4u) {
        uint position = HAS_POSITIONS ? load_positions(place + section[c] * args.section_stride) : args.offset + place;
        vec2 turn = sin_cos_at(position, SIGNED, high[c], low[c]);
        sines[c] = args.direction * turn.x;
        cosines[c] = turn.y;
    }
    vec4 u = HALVES ? a : vec4(a.xz, b.xz), v = HALVES ? b : vec4(a.yw, b.yw);
    a = u * cosines - v * sines;
    b = v * cosines + u * sines;
    store4_y(to + columns.x, counts.x, HALVES ? a : vec4(a.x, b.x, a.y, b.y));
    store4_y(to + columns.y, counts.y, HALVES ? b : vec4(a.z, b.z, a.w, b.w));
}
