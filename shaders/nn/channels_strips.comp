// The variance is taken around the strip's first row, so that a large mean cancels before it is squared.
#include "nn/channels.glsl"

shared vec4 firsts[WORKGROUP], seconds[WORKGROUP];

void kernel(uint group, uint lane) {
    find_strip(group, lane);
    vec4 centre = HAS_DY ? load4_moments(in_plane(0u), width) : load4_x(ROW(strip * args.strip));
    vec4 first = vec4(0.0), second = vec4(0.0);
    for (uint row = first_row; row < end_row; row += IN_FLIGHT * row_step) {
        vec4 x[IN_FLIGHT], dy[IN_FLIGHT];
        UNROLLED(j, IN_FLIGHT) x[j] = load4_x(ROW(row + j * row_step));
        if (HAS_DY) UNROLLED(j, IN_FLIGHT) dy[j] = load4_dy(ROW(row + j * row_step));
        UNROLLED(j, IN_FLIGHT) if (row + j * row_step < end_row) {
            precise vec4 deviation = x[j] - centre;
            vec4 factor = HAS_DY ? dy[j] : deviation;
            first += factor;
            second += factor * deviation;
        }
    }
    for (uint step = WORKGROUP / 2u; step >= args.across; step /= 2u) {
        if (lane >= step && lane < 2u * step) {
            firsts[lane] = first;
            seconds[lane] = second;
        }
        barrier();
        if (lane < step) {
            first += firsts[lane + step];
            second += seconds[lane + step];
        }
    }
    if (lane >= args.across) return;
    if (!HAS_DY) {
        vec4 shift = first / float(end_row - strip * args.strip);
        second -= first * shift;
        first = centre + shift;
    }
    uint strips = ceil_div(args.rows, args.strip);
    UNROLLED(c, 4u) if (int(c) < width) {
        store_sums((in_plane(0u) + c) * strips + strip, first[c]);
        store_sums((in_plane(1u) + c) * strips + strip, second[c]);
    }
}
