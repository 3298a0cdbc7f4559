// Walks `args.shape`, which has AXES axes with the innermost first, in quads that stay inside one row.
// With DENSE, the shape is one run of neighbouring elements in every buffer.

// The axes that may be longer than 1.
#ifndef WALKED
#define WALKED AXES
#endif

struct Quad {
    uint at[AXES];
    // Its place in a contiguous tensor, and how many elements of its row are left.
    uint index;
    int count;
};

// Quad `j` of the QUADS that a lane takes.
Quad locate(uint group, uint lane, uint j) {
    uint rest = (group * QUADS + j) * WORKGROUP + lane, row_quads = (args.shape[0] + 3u) / 4u;
    Quad quad;
    quad.at[0] = 4u * (DENSE ? rest : rest % row_quads);
    rest = DENSE ? 0u : rest / row_quads;
    quad.index = rest * args.shape[0] + quad.at[0];
    UNROLLED(outer, WALKED - 1u) {
        uint size = args.shape[outer + 1u];
        quad.at[outer + 1u] = 0u;
        if (!DENSE && size > 1u) {
            quad.at[outer + 1u] = rest % size;
            rest /= size;
        }
    }
    quad.count = rest == 0u ? int(args.shape[0] - quad.at[0]) : 0;
    return quad;
}

uint offset_of(Quad quad, uint strides[AXES]) {
    if (DENSE) return quad.at[0];
    uint offset = 0u;
    UNROLLED(axis, WALKED) offset += quad.at[axis] * strides[axis];
    return offset;
}

// The first three arguments of a strided `load4` or `store4`.
#define PLACE(quad, strides) offset_of(quad, strides), DENSE ? 1u : strides[0], quad.count
