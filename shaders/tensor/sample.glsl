// Loads the children of `node` from a row of `len` that lies at `start`, and sums them in a fixed order.
float children(uint start, uint len, uint node, out float weights[FAN]) {
    UNROLLED(c, FAN) weights[c] = node * FAN + c < len ? load_tree(start + node * FAN + c) : 0.0;
    precise float sum = 0.0;
    UNROLLED(c, FAN) sum += weights[c];
    return sum;
}
