// An axis's mark is the padding before it, or whether it is flipped. Of a band, the first two marks are the least and
// the greatest diagonal that it keeps. Only the first RANK axes have a size other than 1.
const bool DENSE = false;
#include "tensor/strided.glsl"

// The index of x that index `at` of y takes on one axis. One past the axis stands for the fill.
uint source(uint at, uint size, uint mark) {
    switch (MAPPING) {
        case MAPPING_CONSTANT: return at - mark;
        case MAPPING_REFLECT: return at < mark ? mark - at : min(at - mark, 2u * (size - 1u) - (at - mark));
        case MAPPING_REPLICATE: return min(max(at, mark) - mark, size - 1u);
        case MAPPING_FLIP: return mark != 0u ? size - 1u - at : at;
    }
    return at;
}

bool in_band(uint column, uint row) {
    int diagonal = int(column - row);
    return MAPPING != MAPPING_BAND || diagonal >= int(args.marks[0]) && diagonal <= int(args.marks[1]);
}

void kernel(uint group, uint lane) {
    Quad quads[QUADS];
    uvec4 bits[QUADS];
    UNROLLED(j, QUADS) {
        quads[j] = locate(group, lane, j);
        uint row = 0u;
        bool inside = true;
        UNROLLED(axis, AXES) if (axis > 0u && axis < RANK) {
            uint at = source(quads[j].at[axis], args.x_shape[axis], args.marks[axis]);
            inside = inside && at < args.x_shape[axis];
            row += at * args.x_strides[axis];
        }
        UNROLLED(c, 4u) {
            uint column = quads[j].at[0] + c, at = source(column, args.x_shape[0], args.marks[0]);
            bool taken = inside && int(c) < quads[j].count && at < args.x_shape[0] && in_band(column, quads[j].at[1]);
            bits[j][c] = taken ? load_x(row + at * args.x_strides[0]) : args.fill;
        }
    }
    UNROLLED(j, QUADS) store4_y(quads[j].index, quads[j].count, bits[j]);
}
