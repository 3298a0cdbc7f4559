// A lane takes every channel of one pixel. Workgroups are tiles, so that a turned image is still read from the cache.
// Points are (x, y).
#include "math.glsl"
#include "image/border.glsl"

vec3 matrix_row(uint at) { return uintBitsToFloat(uvec3(load_settings(at), load_settings(at + 1u), load_settings(at + 2u))); }

vec2 affine(uint at, vec2 to) {
    vec3 a = matrix_row(at), b = matrix_row(at + 3u);
    if (args.inverse != 0u) return vec2(dot(a, vec3(to, 1.0)), dot(b, vec3(to, 1.0)));
    precise float area = a.x * b.y - a.y * b.x;
    to -= vec2(a.z, b.z);
    return area == 0.0 ? vec2(0.0) : vec2(b.y * to.x - a.y * to.y, a.x * to.y - b.x * to.x) / area;
}

vec2 perspective(uint at, vec2 to) {
    vec3 a = matrix_row(at), b = matrix_row(at + 3u), c = matrix_row(at + 6u);
    // The adjugate serves as the inverse, since the scale cancels.
    mat3 back = args.inverse != 0u ? transpose(mat3(a, b, c)) : mat3(cross(b, c), cross(c, a), cross(a, b));
    vec3 from = back * vec3(to, 1.0);
    return from.z == 0.0 || args.inverse == 0u && dot(a, back[0]) == 0.0 ? vec2(NAN) : from.xy / from.z;
}

vec2 rotation(float degrees, vec2 to) {
    if (!is_finite(degrees)) return vec2(NAN);
    // Reduced in degrees, so that right angles are exact.
    float quarters = roundEven(degrees / 90.0);
    vec2 turn = sin_cos_in_quadrant(uint(mod(quarters, 4.0)), (degrees - 90.0 * quarters) * (PI / 180.0));
    if (args.inverse != 0u) turn.x = -turn.x;
    to -= 0.5 * vec2(args.size[1] - 1u, args.size[0] - 1u);
    return vec2(turn.y * to.x - turn.x * to.y, turn.x * to.x + turn.y * to.y) + 0.5 * vec2(args.width - 1u, args.height - 1u);
}

vec2 region(uint at, vec2 to) {
    vec2 corner = vec2(int(load_settings(at + 1u)), int(load_settings(at)));
    vec2 sides = max(vec2(int(load_settings(at + 3u)), int(load_settings(at + 2u))), 1.0);
    return corner + clamp((to + 0.5) * sides / vec2(args.size[1], args.size[0]) - 0.5, vec2(0.0), sides - 1.0);
}

vec2 source_of(uint image, uvec2 to) {
    if (WARPING == WARPING_AFFINE) return affine(image % (args.settings_len / 6u) * 6u, vec2(to));
    if (WARPING == WARPING_PERSPECTIVE) return perspective(image % (args.settings_len / 9u) * 9u, vec2(to));
    if (WARPING == WARPING_ROTATION) return rotation(uintBitsToFloat(load_settings(image % args.settings_len)), vec2(to));
    if (WARPING == WARPING_REGION) return region(4u * image % args.settings_len, vec2(to));
    uint at = ((image * args.size[0] + to.y) * args.size[1] + to.x) % args.settings_len;
    return vec2(uintBitsToFloat(load_settings(at)), load_rows(at));
}

void kernel(uint group, uint lane) {
    uint across = ceil_div(args.size[1], 32u), down = ceil_div(args.size[0], WORKGROUP / 32u), image = group / across / down;
    uvec2 to = uvec2(group % across * 32u + lane % 32u, group / across % down * (WORKGROUP / 32u) + lane / 32u);
    if (to.x >= args.size[1] || to.y >= args.size[0]) return;

    vec2 from = source_of(image, to);
    bool nowhere = !is_finite(from.x) || !is_finite(from.y);
    from = nowhere ? vec2(0.0) : clamp(from, -1e9, 1e9);
    ivec2 corner = ivec2(BILINEAR ? floor(from) : roundEven(from));
    vec2 part = from - vec2(corner);
    int left = bordered(corner.x, args.width), right = bordered(corner.x + 1, args.width);
    int top = nowhere ? -1 : bordered(corner.y, args.height), bottom = nowhere ? -1 : bordered(corner.y + 1, args.height);
    for (uint plane = image * args.channels; plane < (image + 1u) * args.channels; ++plane) {
        float y = pixel_at(plane, top, left);
        if (BILINEAR) {
            float below = mix(pixel_at(plane, bottom, left), pixel_at(plane, bottom, right), part.x);
            y = mix(mix(y, pixel_at(plane, top, right), part.x), below, part.y);
        }
        store_y((plane * args.size[0] + to.y) * args.size[1] + to.x, y);
    }
}
