// A binary search for each lane. NaN is greatest, as in the sort.
#include "math.glsl"

bool is_less(T a, T b) {
#if T_IS_FLOAT
    if (is_nan(a) || is_nan(b)) return !is_nan(a);
#endif
    return a < b;
}

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i >= args.rows * args.each) return;
    T value = load_values(i);
    uint row = i / args.each * args.len, low = 0u, high = args.len;
    while (low < high) {
        uint middle = (low + high) / 2u;
        T entry = load_table(row + middle);
        if (RIGHT ? !is_less(value, entry) : is_less(entry, value)) low = middle + 1u;
        else high = middle;
    }
    store_y(i, int(low));
}
