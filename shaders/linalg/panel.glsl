// Rows of a panel of up to WIDTH columns, HELD of them in each lane's registers.
//
// A step of a factorisation moves every column one place to the left, and puts the finished one last. So the pivot column
// is always the first, and the loop over the steps needs no unrolling to keep the rows in registers.

float a[HELD * WIDTH];

// Row `row` of x − product, or zeros past the end.
void load_row(const uint h, uint item, uint row) {
    int count = item < args.batch && row < args.rows ? int(args.columns) : 0;
    uint start = item * args.x_strides[0] + row * args.x_strides[1], dense = (item * args.rows + row) * args.columns;
    UNROLLED(q, WIDTH / 4u) {
        vec4 quad = load4_x(start + 4u * q * args.x_strides[2], args.x_strides[2], count - int(4u * q));
        if (HAS_PRODUCT) quad -= load4_product(dense + 4u * q, count - int(4u * q));
        UNROLLED(c, 4u) a[h * WIDTH + 4u * q + c] = quad[c];
    }
}

// Moves the columns back to their places after `columns` steps.
void finish_rotation() {
    ROLLED(k, WIDTH - args.columns) UNROLLED(h, HELD) UNROLLED(j, WIDTH - 1u) a[h * WIDTH + j] = a[h * WIDTH + j + 1u];
}

void store_row(const uint h, uint item, uint row) {
    int count = item < args.batch && row < args.rows ? int(args.columns) : 0;
    UNROLLED(q, WIDTH / 4u) {
        uint at = h * WIDTH + 4u * q;
        vec4 quad = vec4(a[at], a[at + 1u], a[at + 2u], a[at + 3u]);
        store4_y(item * args.y_strides[0] + row * args.y_strides[1] + 4u * q, count - int(4u * q), quad);
    }
}
