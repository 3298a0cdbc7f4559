// What lies beyond an image's edges. The numbers are those of `Border::code` in src/ops/image/batch.rs.

const uint CONSTANT = 0u, REPLICATE = 1u, REFLECT = 2u, REFLECT_101 = 3u, WRAP = 4u;

// The index that stands for `i` on an axis of `size`, or -1 for the constant.
int bordered(int i, uint size) {
    if (uint(i) < size) return i;
    if (args.border == CONSTANT) return -1;
    if (args.border == REPLICATE) return i < 0 ? 0 : int(size) - 1;
    uint period = args.border == WRAP ? size : args.border == REFLECT ? 2u * size : max(2u * size - 2u, 1u);
    uint at = i < 0 ? period - 1u - uint(-1 - i) % period : uint(i) % period;
    return int(at < size ? at : period - at - uint(args.border == REFLECT));
}

// `row` and `column` come from `bordered`.
float pixel_at(uint plane, int row, int column) {
    return (row | column) < 0 ? args.fill : load_x((plane * args.height + uint(row)) * args.width + uint(column));
}
