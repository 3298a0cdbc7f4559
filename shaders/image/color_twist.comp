#include "image/quads.glsl"

// OpenCV adds this to both divisors, which gives black and grey a hue of 0.
const float EPSILON = 1.1920929e-7;

vec3 to_hsv(vec3 c) {
    float value = max(max(c.r, c.g), c.b), range = value - min(min(c.r, c.g), c.b), scale = 60.0 / (range + EPSILON);
    float hue = value == c.r ? (c.g - c.b) * scale : value == c.g ? (c.b - c.r) * scale + 120.0 : (c.r - c.g) * scale + 240.0;
    return vec3(hue < 0.0 ? hue + 360.0 : hue, range / (abs(value) + EPSILON), value);
}

vec3 from_hsv(vec3 c) {
    vec3 sector = mod(vec3(5.0, 3.0, 1.0) + c.x / 60.0, 6.0);
    return c.z * (1.0 - c.y * clamp(min(sector, 4.0 - sector), 0.0, 1.0));
}

void kernel(uint group, uint lane) {
    if (!find_quad(group, lane, args.batch)) return;
    mat3x4 planes, matrix = mat3x4(0.0);
    UNROLLED(k, 3u) planes[k] = load4_x((3u * plane + k) * args.pixels + pixel, count);
    UNROLLED(k, OUTPUTS) matrix[k] = load4_matrices((OUTPUTS * plane + k) % (args.matrices_len / 4u) * 4u, 4);
    mat4x3 colors = transpose(planes);
    UNROLLED(c, 4u) {
        vec3 twisted = vec4(FROM_HSV ? from_hsv(colors[c]) : colors[c], 1.0) * matrix;
        colors[c] = TO_HSV ? to_hsv(twisted) : twisted;
    }
    planes = transpose(colors);
    UNROLLED(k, OUTPUTS) store4_y((OUTPUTS * plane + k) * args.pixels + pixel, count, planes[k]);
}
