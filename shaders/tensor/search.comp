// A binary search for each lane. NaN is greatest, as in the sort.
#include "math.glsl"
#include "tensor/int64.glsl"

bool is_less(T a, T b) {
#if T_IS_FLOAT
    if (is_nan(a) || is_nan(b)) return !is_nan(a);
#endif
    return a < b;
}

bool lies_before(uint entry, uint value) {
    if (PAIRS) {
        uvec2 own = uvec2(load_table(2u * entry), load_table(2u * entry + 1u));
        uvec2 sought = uvec2(load_values(2u * value), load_values(2u * value + 1u));
        return RIGHT ? !less64(sought, own) : less64(own, sought);
    }
    return RIGHT ? !is_less(load_values(value), load_table(entry)) : is_less(load_table(entry), load_values(value));
}

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i >= args.rows * args.each) return;
    uint row = i / args.each * args.len, low = 0u, high = args.len;
    while (low < high) {
        uint middle = (low + high) / 2u;
        if (lies_before(row + middle, i)) low = middle + 1u;
        else high = middle;
    }
    store_y(i, int(low));
}
