// A workgroup takes ACROSS quads of columns in one strip, and its lanes interleave down the rows.

const uint DOWN = WORKGROUP / ACROSS;
shared vec4 parts[2][WORKGROUP];

void kernel(uint group, uint lane) {
    uint blocks = ceil_div(args.width, 4u * ACROSS), strip = group / blocks;
    uint column = 4u * (group % blocks * ACROSS + lane % ACROSS), end = min((strip + 1u) * args.strip, args.rows);
    int count = int(args.width - column);
    vec4 weight = vec4(0.0), bias = vec4(0.0);
    for (uint start = strip * args.strip + lane / ACROSS; start < end; start += 4u * DOWN) UNROLLED(j, 4u) {
        uint row = min(start + j * DOWN, end - 1u), i = row * args.width + column;
        int live = start + j * DOWN < end ? count : 0;
        vec4 dy = load4_dy(i, live);
        weight += dy * (load4_x(i, live) - load_moments(2u * row)) * load_moments(2u * row + 1u);
        bias += dy;
    }
    parts[0][lane] = weight;
    parts[1][lane] = bias;
    barrier();
    uint which = lane / ACROSS;
    if (which < 2u) {
        vec4 sum = vec4(0.0);
        UNROLLED(j, DOWN) sum += parts[which][j * ACROSS + lane % ACROSS];
        store4_sums((2u * strip + which) * args.width + column, count, sum);
    }
}
