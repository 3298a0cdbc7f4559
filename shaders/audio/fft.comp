// A workgroup transforms HELD frames in shared memory, each as POINTS complex numbers made of pairs of samples.
// They are stored in digit-reversed order, so that the passes, of radices R0 to R5, work in place. Neighbouring lanes
// take neighbouring frames: they then share their twiddles, meet in no bank, and store side by side.
#include "audio/butterflies.glsl"
#include "audio/frames.glsl"

const uint TEAMS = WORKGROUP / HELD;
const uint D1 = R0, D2 = D1 * R1, D3 = D2 * R2, D4 = D3 * R3, D5 = D4 * R4;

shared vec2 data[HELD * PITCH];
shared ivec2 starts[HELD];

// Strides that are powers of two would all fall in one bank.
uint slot(uint i) { return POINTS % 16u == 0u && i < POINTS ? i ^ (i >> 4 & 15u) ^ (i >> 8 & 15u) : i; }

// Root `k` of 2 POINTS, and its square. The window follows the roots in the table.
vec4 roots(uint k) { return uintBitsToFloat(load16_table(4u * k)); }

uint reversed(uint i) {
    return i % R5 * D5 + i / R5 % R4 * D4 + i / (R5 * R4) % R3 * D3 + i / (R5 * R4 * R3) % R2 * D2
        + i / (R5 * R4 * R3 * R2) % R1 * D1 + i / (R5 * R4 * R3 * R2 * R1);
}

// Joins transforms of `done` points, `radix` at a time.
void join(uint own, uint team, const uint radix, const uint done) {
    if (radix == 1u) return;
    for (uint i = team; i < POINTS / radix; i += TEAMS) {
        uint k = i % done, start = (i - k) * radix + k;
        vec2 v[8];
        UNROLLED(t, 8u) v[t] = t < radix ? data[own + slot(start + t * done)] : vec2(0.0);
        if (done > 1u) twiddle(v, radix, roots(k * (2u * POINTS / (done * radix))));
        dft(v, radix);
        UNROLLED(t, 8u) if (t < radix) data[own + slot(start + t * done)] = v[t];
    }
    barrier();
}

void read_frames(uint base, uint lane) {
    if (lane < HELD) starts[lane] = frame_start(min(base + lane, args.rows * args.frames - 1u));
    barrier();
    ivec2 head = starts[0], tail = starts[HELD - 1u];
    bool inside = head.x == tail.x && head.y >= 0 && uint(tail.y) + 2u * POINTS <= args.samples
        && base + HELD <= args.rows * args.frames;
    for (uint i = lane; i < POINTS; i += WORKGROUP) {
        vec2 window = COMPLEX_AT(load_table, 2u * POINTS + i);
        uint place = slot(reversed(i)), at = uint(head.x + head.y) + 2u * i;
        if (inside) UNROLLED(f, HELD) {
            data[f * PITCH + place] = window * vec2(load_x(at + f * args.hop), load_x(at + f * args.hop + 1u));
        } else ROLLED(f, HELD) {
            data[f * PITCH + place] = window * vec2(sample_at(starts[f], 2u * i), sample_at(starts[f], 2u * i + 1u));
        }
    }
    barrier();
}

void kernel(uint group, uint lane) {
    read_frames(group * HELD, lane);
    uint own = lane % HELD * PITCH, team = lane / HELD;
    join(own, team, R0, 1u);
    join(own, team, R1, D1);
    join(own, team, R2, D2);
    join(own, team, R3, D3);
    join(own, team, R4, D4);
    join(own, team, R5, D5);

    // Bins k and POINTS - k of the real transform come from the same two of the complex one. The window has the half.
    uint frame = group * HELD + lane % HELD, row = frame / args.frames;
    uint start = row * (HAS_BANDS ? args.band_count : POINTS + 1u) * args.frames + frame % args.frames;
    for (uint k = team; k <= POINTS / 2u; k += TEAMS) {
        vec2 a = data[own + slot(k)], b = data[own + slot(k == 0u ? 0u : POINTS - k)] * vec2(1.0, -1.0);
        vec2 odd = times(roots(k).xy, turned(a - b)), low = a + b + odd, high = (a + b - odd) * vec2(1.0, -1.0);
        if (HAS_BANDS) {
            data[own + slot(k)].x = size_to_power(low, args.power);
            data[own + slot(POINTS - k)].x = size_to_power(high, args.power);
        } else if (row < args.rows) {
            UNROLLED(c, 2u) store_y(2u * (start + k * args.frames) + c, low[c]);
            if (2u * k < POINTS) UNROLLED(c, 2u) store_y(2u * (start + (POINTS - k) * args.frames) + c, high[c]);
        }
    }
    if (!HAS_BANDS) return;
    barrier();
    // A band is its first bin, its length, and the place of its weights.
    if (row < args.rows) for (uint i = team; i < args.band_count; i += TEAMS) {
        uvec4 band = load16_bands(4u * i);
        float total = 0.0;
        for (uint k = 0u; k < band.y; ++k) total += load_weights(band.z + k) * data[own + slot(band.x + k)].x;
        store_y(start + i * args.frames, total);
    }
}
