// Boxes are (left, top, right, bottom).
#include "math.glsl"

// The areas of the intersection and of the union. Thresholds multiply the union, as Vulkan's division is inexact.
vec2 overlap(vec4 a, vec4 b) {
    vec2 sides = max(min(a.zw, b.zw) - max(a.xy, b.xy), 0.0);
    precise float both = sides.x * sides.y, either = (a.z - a.x) * (a.w - a.y) + (b.z - b.x) * (b.w - b.y) - both;
    return vec2(both, either);
}
