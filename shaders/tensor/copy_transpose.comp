// One workgroup a square tile. A lane turns blocks of 4 by 4 in registers, and the tile turns in shared memory.

const uint ROW_QUADS = SIDE / 4u, BLOCKS = ROW_QUADS * ROW_QUADS / WORKGROUP;
shared uvec4 tile[SIDE * ROW_QUADS];

// The rotation keeps the lanes of a store on different banks, with no room spent on padding.
uint slot(uint row, uint quad) { return row * ROW_QUADS + (quad + row / 4u) % ROW_QUADS; }

void kernel(uint group, uint lane) {
    uvec2 size = uvec2(args.shape[0], args.shape[1]), tiles = (size + SIDE - 1u) / SIDE;
    uvec2 corner = SIDE * uvec2(group % tiles.x, group / tiles.x % tiles.y);
    uint rest = group / tiles.x / tiles.y, from = 0u, to = 0u;
    UNROLLED(outer, 6u) {
        uint axis = outer + 2u;
        if (args.shape[axis] > 1u) {
            from += rest % args.shape[axis] * args.x_strides[axis];
            to += rest % args.shape[axis] * args.y_strides[axis];
            rest /= args.shape[axis];
        }
    }

    uvec4 lines[BLOCKS][4];
    UNROLLED(j, BLOCKS) UNROLLED(c, 4u) {
        uint block = j * WORKGROUP + lane;
        uvec2 at = corner + uvec2(block / ROW_QUADS * 4u + c, block % ROW_QUADS * 4u);
        lines[j][c] = load4_x(from + at.x * args.x_strides[0] + at.y, at.x < size.x ? int(size.y - at.y) : 0);
    }
    UNROLLED(j, BLOCKS) UNROLLED(c, 4u) {
        uint block = j * WORKGROUP + lane;
        uvec4 turned = uvec4(lines[j][0][c], lines[j][1][c], lines[j][2][c], lines[j][3][c]);
        tile[slot(block % ROW_QUADS * 4u + c, block / ROW_QUADS)] = turned;
    }
    barrier();
    UNROLLED(j, 4u * BLOCKS) {
        uint row = (j * WORKGROUP + lane) / ROW_QUADS, quad = lane % ROW_QUADS;
        uvec2 at = corner + uvec2(4u * quad, row);
        store4_y(to + at.y * args.y_strides[1] + at.x, at.y < size.y ? int(size.x - at.x) : 0, tile[slot(row, quad)]);
    }
}
