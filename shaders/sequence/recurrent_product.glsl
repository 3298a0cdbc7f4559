// A workgroup's product of ROWS vectors of `depth` with a weight of [depth, columns]. The includer declares them as
// `vectors`. A lane sums a quad of columns over a slice of the depth, so the weight is read once for all the rows.

// Reading the weight is nearly all of a step's time. So a lane's first run of it stays in registers, and the
// others are read forward and backward by turns, which finds the last of them still in the cache.
const uint RUN = 4u;
vec4 held[RUN];
shared vec4 partial[ROWS * WORKGROUP];
uint depth, columns, quads, slices;

// Where run `index` of a lane starts along the depth. Past the lane's last run, that is past the depth.
uint run_start(uint lane, uint index) { return lane / quads < slices ? RUN * (index * slices + lane / quads) : depth; }

vec4 weights_at(uint lane, uint k) {
    uint column = lane % quads * 4u;
    return load4_weight(k * columns + column, k < depth ? int(columns - column) : 0);
}

void plan_product(uint lane, uint weight_rows, uint weight_columns) {
    depth = weight_rows;
    columns = weight_columns;
    quads = ceil_div(columns, 4u);
    slices = min(WORKGROUP / quads, ceil_div(depth, RUN));
    UNROLLED(j, RUN) held[j] = weights_at(lane, run_start(lane, 0u) + j);
}

vec4 sums[ROWS];

void add_term(uint k, vec4 weights) {
    UNROLLED(row, ROWS) if (WIDE || k < depth) sums[row] += vectors[row * depth + k] * weights;
}

// Every lane calls it. The first barrier also waits for those that still read the product before.
void multiply(uint lane, uint step) {
    UNROLLED(row, ROWS) sums[row] = vec4(0.0);
    uint begin = run_start(lane, 1u), stride = RUN * slices, runs = ceil_div(depth - min(begin, depth), stride);
    barrier();
    for (uint i = 0u; i < runs; ++i) {
        uint k = begin + (step % 2u == 1u ? runs - 1u - i : i) * stride;
        vec4 run[RUN];
        UNROLLED(j, RUN) run[j] = WIDE ? load4_weight((k + j) * columns + lane % quads * 4u, 4) : weights_at(lane, k + j);
        UNROLLED(j, RUN) add_term(k + j, run[j]);
    }
    if (run_start(lane, 0u) < depth) UNROLLED(j, RUN) add_term(run_start(lane, 0u) + j, held[j]);
    UNROLLED(row, ROWS) partial[row * WORKGROUP + lane] = sums[row];
    barrier();
}

float product_at(uint row, uint column) {
    float sum = 0.0;
    for (uint slice = 0u; slice < slices; ++slice) sum += partial[row * WORKGROUP + slice * quads + column / 4u][column % 4u];
    return sum;
}
