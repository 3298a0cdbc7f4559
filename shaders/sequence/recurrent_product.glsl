// A workgroup's product of ROWS vectors of `depth` with a weight of [depth, columns]. The includer declares them as
// `vectors`. A lane sums a quad of columns over a slice of the depth, so the weight is read once for all the rows.

const uint RUN = 4u;
shared vec4 partial[ROWS * WORKGROUP];
uint depth, columns, quads, slices;

void plan_product(uint weight_rows, uint weight_columns) {
    depth = weight_rows;
    columns = weight_columns;
    quads = ceil_div(columns, 4u);
    slices = min(WORKGROUP / quads, ceil_div(depth, RUN));
}

// Every lane calls it. The first barrier also waits for those that still read the product before.
void multiply(uint lane) {
    uint column = lane % quads * 4u, slice = lane / quads;
    vec4 sums[ROWS];
    UNROLLED(row, ROWS) sums[row] = vec4(0.0);
    barrier();
    for (uint k = slice < slices ? RUN * slice : depth; k < depth; k += RUN * slices) {
        vec4 run[RUN];
        UNROLLED(j, RUN) run[j] = load4_weight((k + j) * columns + column, WIDE ? 4 : k + j < depth ? int(columns - column) : 0);
        UNROLLED(row, ROWS) UNROLLED(j, RUN) if (WIDE || k + j < depth) sums[row] += vectors[row * depth + k + j] * run[j];
    }
    UNROLLED(row, ROWS) partial[row * WORKGROUP + lane] = sums[row];
    barrier();
}

float product_at(uint row, uint column) {
    float sum = 0.0;
    for (uint slice = 0u; slice < slices; ++slice) sum += partial[row * WORKGROUP + slice * quads + column / 4u][column % 4u];
    return sum;
}
