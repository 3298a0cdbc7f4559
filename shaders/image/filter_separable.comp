// Both passes in one dispatch. A lane filters ROWS rows of one quad of columns downwards, in registers, and hands them
// to its neighbours through shared memory. The lanes at the sides of a tile only serve the others.
#include "math.glsl"
#include "image/border.glsl"

const uint MARGIN = (REACH_X + 3u) / 4u;
const uint TILE_ROWS = WORKGROUP / QUADS * ROWS, TILE_COLUMNS = 4u * (QUADS - 2u * MARGIN);
const bool SUMS = NEIGHBOURS == NEIGHBOURS_SUM, LEAST = NEIGHBOURS == NEIGHBOURS_LEAST;
const bool SMALL = REACH_X <= 8u && REACH_Y <= 8u;

shared vec4 tile[WORKGROUP * ROWS];
shared int sources[TILE_ROWS + 2u * REACH_Y];
shared float down[2u * REACH_Y + 1u], along[2u * REACH_X + 1u];

vec4 held[ROWS];

#define COMBINED(total, v, weight) (SUMS ? total + weight * v : LEAST ? min(total, v) : max(total, v))
#define EACH(i, count, body) { if (SMALL) { UNROLLED(i, count) body; } else { ROLLED(i, count) body; } }

void clear() {
    UNROLLED(j, ROWS) held[j] = vec4(SUMS ? 0.0 : LEAST ? -LOWEST : LOWEST);
}

vec4 inner_quad(uint plane, int row, int column) {
    vec4 v = load4_x((plane * args.height + uint(max(row, 0))) * args.width + uint(column), 4);
    return row < 0 ? vec4(args.fill) : v;
}

vec4 edge_quad(uint plane, int row, ivec4 at) {
    vec4 v;
    UNROLLED(c, 4u) v[c] = pixel_at(plane, row, at[c]);
    return v;
}

void take_row(uint i, vec4 v) {
    UNROLLED(j, ROWS) if (i - j <= 2u * REACH_Y) held[j] = COMBINED(held[j], v, down[i - j]);
}

void take_quad(uint i, uint lane) {
    vec4 v[ROWS];
    UNROLLED(j, ROWS) v[j] = tile[j * WORKGROUP + lane - MARGIN + i];
    UNROLLED(from, 4u) UNROLLED(to, 4u) {
        uint tap = 4u * i + from - to + REACH_X - 4u * MARGIN;
        if (tap <= 2u * REACH_X) UNROLLED(j, ROWS) held[j][to] = COMBINED(held[j][to], v[j][from], along[tap]);
    }
}

void kernel(uint group, uint lane) {
    uint across = ceil_div(args.width, TILE_COLUMNS), strips = ceil_div(args.height, TILE_ROWS);
    uint plane = group / across / strips, image = plane / args.channels, top = group / across % strips * TILE_ROWS;
    for (uint i = lane; i < TILE_ROWS + 2u * REACH_Y; i += WORKGROUP) {
        sources[i] = bordered(int(top + i - REACH_Y), args.height);
    }
    if (SUMS) {
        const uint TALL = 2u * REACH_Y + 1u, BROAD = 2u * REACH_X + 1u;
        uvec2 own = image % uvec2(args.lens[0] / TALL, args.lens[1] / BROAD);
        for (uint i = lane; i < TALL; i += WORKGROUP) down[i] = load_vertical(own.x * TALL + i);
        for (uint i = lane; i < BROAD; i += WORKGROUP) along[i] = load_horizontal(own.y * BROAD + i);
    }
    barrier();

    uint quad = lane % QUADS, own = lane / QUADS * ROWS;
    int column = int(group % across * TILE_COLUMNS + 4u * (quad - MARGIN));
    clear();
    if (column >= 0 && column + 4 <= int(args.width)) {
        EACH(i, ROWS + 2u * REACH_Y, take_row(i, inner_quad(plane, sources[own + i], column)))
    } else if (column < int(args.width + REACH_X)) {
        ivec4 columns;
        UNROLLED(c, 4u) columns[c] = bordered(column + int(c), args.width);
        EACH(i, ROWS + 2u * REACH_Y, take_row(i, edge_quad(plane, sources[own + i], columns)))
    }
    UNROLLED(j, ROWS) tile[j * WORKGROUP + lane] = held[j];
    barrier();

    if (quad < MARGIN || quad >= QUADS - MARGIN || column >= int(args.width)) return;
    clear();
    EACH(i, 2u * MARGIN + 1u, take_quad(i, lane))
    UNROLLED(j, ROWS) if (top + own + j < args.height) {
        store4_y((plane * args.height + top + own + j) * args.width + uint(column), int(args.width) - column, held[j]);
    }
}
