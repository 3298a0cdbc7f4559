// A workgroup copies a tile and its surroundings to shared memory. A lane then takes ROWS pixels of one column.
#include "math.glsl"
#include "image/border.glsl"

const uint TALL = 2u * REACH_Y + 1u, BROAD = 2u * REACH_X + 1u, TAPS = TALL * BROAD;
const uint TILE_ROWS = WORKGROUP / 32u * ROWS, PITCH = 32u + 2u * REACH_X, AREA = PITCH * (TILE_ROWS + 2u * REACH_Y);
const bool LEAST = NEIGHBOURS == NEIGHBOURS_LEAST;

shared float tile[JOINT * AREA], factors[JOINT == 1u ? TAPS : 1u];

// `corner` is the first pixel of a window.
float tap_at(uint corner, uint tap) { return tile[corner + tap / BROAD * PITCH + tap % BROAD]; }

float totals[ROWS];

void take_column(uint corner, uint column) {
    UNROLLED(row, TALL) {
        float factor = factors[row * BROAD + column];
        UNROLLED(j, ROWS) {
            float v = tile[corner + (row + j) * PITCH + column];
            if (NEIGHBOURS == NEIGHBOURS_SUM) totals[j] += factor * v;
            else totals[j] = factor == 0.0 ? totals[j] : LEAST ? min(totals[j], v) : max(totals[j], v);
        }
    }
}

// By columns, so that a lane's pixels share their loads.
void weigh(uint corner) {
    UNROLLED(j, ROWS) totals[j] = NEIGHBOURS == NEIGHBOURS_SUM ? 0.0 : LEAST ? -LOWEST : LOWEST;
    for (uint column = 0u; column < BROAD; ++column) take_column(corner, column);
}

// Leaves the lesser in `a`.
void order(inout float a, inout float b) {
    float least = min(a, b);
    b = max(a, b);
    a = least;
}

// Forgetful selection: among half the values and two more, neither the least nor the greatest is the median.
float median_in_registers(uint corner) {
    const uint HELD = TAPS <= 25u ? TAPS / 2u + 2u : 2u;
    float v[HELD];
    UNROLLED(i, HELD) v[i] = tap_at(corner, i);
    UNROLLED(low, HELD - 2u) {
        UNROLLED(i, HELD) if (i > low) order(v[low], v[i]);
        UNROLLED(i, HELD - 1u) if (i > low) order(v[i], v[HELD - 1u]);
        if (HELD + low < TAPS) v[HELD - 1u] = tap_at(corner, HELD + low);
    }
    return v[HELD - 2u];
}

// Finds the median's bits from the highest, as the greatest word that at most half the values are below.
float median_by_bits(uint corner) {
    uint found = 0u;
    for (uint bit = 1u << 31; bit != 0u; bit >>= 1) {
        uint below = 0u;
        for (uint row = 0u; row < TALL; ++row) for (uint column = 0u; column < BROAD; ++column) {
            int word = floatBitsToInt(tile[corner + row * PITCH + column]);
            below += uint(uint(word ^ (word >> 31 | 1 << 31)) < (found | bit));
        }
        if (below <= TAPS / 2u) found |= bit;
    }
    return uintBitsToFloat(found >> 31 == 1u ? found ^ 1u << 31 : ~found);
}

vec3 color_at(uint at) {
    return JOINT == 1u ? vec3(tile[at], 0.0, 0.0) : vec3(tile[at], tile[at + AREA], tile[at + 2u * AREA]);
}

// As in OpenCV, a sigma that is not above 0 counts as 1.
float rate_of(float sigma) { return -0.5 / square(sigma > 0.0 ? clamp(sigma, 1e-9, 1e9) : 1.0); }

// Here `weights` has each image's sigma of colour, and `sigmas` that of distance.
vec3 bilateral(uint corner, uint image) {
    float color_rate = rate_of(load_weights(image % args.weights_len));
    float space_rate = rate_of(load_sigmas(image % args.sigmas_len));
    const int REACH = int(REACH_X);
    int centre = int(corner + REACH_Y * PITCH + REACH_X);
    vec3 own = color_at(uint(centre));
    vec4 total = vec4(0.0);
    for (int row = -REACH; row <= REACH; ++row) for (int column = -REACH; column <= REACH; ++column) {
        int away = row * row + column * column;
        if (away > REACH * REACH) continue;
        vec3 v = color_at(uint(centre + row * int(PITCH) + column)), gap = abs(v - own);
        total += exp(color_rate * square(gap.x + gap.y + gap.z) + space_rate * float(away)) * vec4(v, 1.0);
    }
    return total.xyz / total.w;
}

// Several loads come before their stores, so that they are in flight together.
void read_tile(uint start, uint plane, uint top, uint left, uint lane) {
    const uint LOADS = 5u;
    for (uint base = lane; base < AREA; base += LOADS * WORKGROUP) {
        float v[LOADS];
        UNROLLED(j, LOADS) {
            uint i = min(base + j * WORKGROUP, AREA - 1u);
            int row = bordered(int(top + i / PITCH - REACH_Y), args.height);
            v[j] = pixel_at(plane, row, bordered(int(left + i % PITCH - REACH_X), args.width));
        }
        UNROLLED(j, LOADS) if (base + j * WORKGROUP < AREA) tile[start + base + j * WORKGROUP] = v[j];
    }
}

void kernel(uint group, uint lane) {
    uint across = ceil_div(args.width, 32u), strips = ceil_div(args.height, TILE_ROWS);
    uint plane = group / across / strips * JOINT, image = plane / args.channels;
    uint top = group / across % strips * TILE_ROWS, left = group % across * 32u;
    UNROLLED(k, JOINT) read_tile(k * AREA, plane + k, top, left, lane);
    const bool WEIGHS = NEIGHBOURS != NEIGHBOURS_MEDIAN && NEIGHBOURS != NEIGHBOURS_BILATERAL;
    if (WEIGHS) for (uint i = lane; i < TAPS; i += WORKGROUP) {
        factors[i] = load_weights(image % (args.weights_len / TAPS) * TAPS + i);
    }
    barrier();

    uint row = top + lane / 32u * ROWS, column = left + lane % 32u, corner = lane / 32u * ROWS * PITCH + lane % 32u;
    if (column >= args.width || row >= args.height) return;
    if (WEIGHS) weigh(corner);
    UNROLLED(j, ROWS) if (row + j < args.height) {
        uint own = corner + j * PITCH;
        vec3 y = WEIGHS ? vec3(totals[j])
            : NEIGHBOURS == NEIGHBOURS_BILATERAL ? bilateral(own, image)
            : vec3(TAPS == 1u ? tile[own] : TAPS <= 25u ? median_in_registers(own) : median_by_bits(own));
        UNROLLED(k, JOINT) store_y(((plane + k) * args.height + row + j) * args.width + column, y[k]);
    }
}
