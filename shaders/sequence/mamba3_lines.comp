#include "reduce.glsl"

void kernel(uint group, uint lane) {
    uint line = group * (WORKGROUP / LANES) + lane / LANES, width = line < args.lines ? args.width : 0u;
    float scale = HAS_SCALES && width > 0u ? load_scales(line) : 0.0, sum = 0.0;
    for (uint i = lane % LANES * 4u; i < width; i += 4u * LANES) {
        vec4 x = load4_x(line * width + i, int(width - i));
        if (HAS_OTHER) sum += dot(x, load4_other(line * width + i, int(width - i)));
        if (HAS_SCALED) store4_scaled(line * width + i, int(width - i), scale * x);
    }
    if (!HAS_DOTS) return;
    sum = team_sum(sum, lane, LANES);
    if (lane % LANES == 0u && line < args.lines) store_dots(line, sum);
}
