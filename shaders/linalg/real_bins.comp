#include "linalg/real_bins.glsl"

vec2 load_complex(uint i) { return uintBitsToFloat(load8_x(2u * i)); }

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, count = args.points / 2u + 1u, row = i / count, k = i % count;
    if (row >= args.rows) return;
    vec2 low = load_complex(row * args.points + k), high = load_complex(row * args.points + (k == 0u ? 0u : args.points - k));
    store_real_bins(row * (args.points + 1u), k, args.points, low, high);
}
