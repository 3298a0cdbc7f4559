// Frequencies are fractions of a turn in 64 bits, so the product with a position wraps exactly, however large that is.
#include "math.glsl"

vec2 sin_cos_at(uint position, const bool signed, uint high, uint low) {
    uint carried, dropped;
    umulExtended(position, low, carried, dropped);
    uint turns = position * high + carried - (signed && int(position) < 0 ? low : 0u);
    uint quadrant = (turns + 0x20000000u) >> 30;
    return sin_cos_in_quadrant(quadrant, float(int(turns - (quadrant << 30))) * (2.0 * PI / 4294967296.0));
}
