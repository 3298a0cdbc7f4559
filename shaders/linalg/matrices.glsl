// A lane takes one element of a batch of matrices. Each step is a dispatch from x to y, so lanes never wait for each other.
#include "math.glsl"

uint item, row, column;

bool find_element(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    column = i % args.columns;
    row = i / args.columns % args.rows;
    item = i / args.columns / args.rows;
    return item < args.batch;
}

uint place(uint i, uint j) { return (item * args.rows + i) * args.columns + j; }
float x_at(uint i, uint j) { return load_x(place(i, j)); }
