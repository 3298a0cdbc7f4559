// One pass of Stockham's FFT, whose radix POINTS is itself a transform in shared memory. A workgroup does HELD of those, by
// decimation in time with the radices R0 to R5. The first stage reads x and leaves its results in digit-reversed order, so
// that the others work in place, and the last one writes y.
#include "linalg/real_bins.glsl"

const uint D1 = R0, D2 = D1 * R1, D3 = D2 * R2, D4 = D3 * R3, D5 = D4 * R4;
// Where a transform's elements lie apart, neighbouring lanes take neighbouring transforms.
const bool LOADS_APART = PASS == FFTPASS_FIRST || PASS == FFTPASS_LATER, STORES_APART = PASS == FFTPASS_LATER;
const uint PITCH = LOADS_APART ? POINTS | 1u : POINTS;
const bool SWIZZLES = (POINTS & (POINTS - 1u)) == 0u && !LOADS_APART;

shared vec2 data[HELD * PITCH];

// Folds the upper octal digits onto the lowest, since strides that are powers of two would all fall in one bank.
uint swizzled(uint i) { return i ^ (i >> 3 & 15u) ^ (i >> 6 & 14u) ^ (i >> 9 & 7u); }

// The place of element i + offset, where the two share no digit.
uint slot(uint held, uint i, const uint offset) {
    return SWIZZLES ? swizzled(held * PITCH + i) ^ swizzled(offset) : held * PITCH + i + offset;
}

uint reversed(uint i) {
    return i % R5 * D5 + i / R5 % R4 * D4 + i / (R5 * R4) % R3 * D3 + i / (R5 * R4 * R3) % R2 * D2
        + i / (R5 * R4 * R3 * R2) % R1 * D1;
}

// Joins transforms of `done` points, `radix` at a time. The inverse transform is the forward one between two conjugations.
void stage(uint group, uint lane, const uint radix, const uint done) {
    if (radix == 1u) return;
    uint count = POINTS / radix, stride = LOADS_APART ? args.len / POINTS : 1u, joined = STORES_APART ? args.done : 1u;
    bool loads = done == 1u, stores = done == count && PASS != FFTPASS_REAL, apart = stores ? STORES_APART : LOADS_APART;
    for (uint own = lane; own < HELD * count; own += WORKGROUP) {
        uint held = apart ? own % HELD : own / count, i = apart ? own / HELD : own % count, transform = group * HELD + held;
        if (transform >= args.rows * stride) continue;
        uint column = transform % stride, row_start = (transform - column) * POINTS, phase = column % joined;
        uint k = i % done, start = loads ? reversed(i) : (i - k) * radix + k;

        vec2 v[8];
        UNROLLED(t, 8u) v[t] = vec2(0.0);
        if (loads) {
            UNROLLED(t, 8u) if (t < radix) {
                v[t] = uintBitsToFloat(load8_x(2u * (row_start + column + (i + t * count) * stride)));
                if (PASS != FFTPASS_REAL) v[t].y *= -args.direction;
            }
            if (STORES_APART) {
                vec2 common_root = root(i * phase, joined * POINTS);
                UNROLLED(t, 8u) if (t < radix) v[t] = times(v[t], common_root);
                twiddle(v, radix, root(phase, joined * radix));
            }
        } else {
            UNROLLED(t, 8u) if (t < radix) v[t] = data[slot(held, start, t * done)];
            twiddle(v, radix, root(k, done * radix));
        }
        dft(v, radix);
        UNROLLED(t, 8u) if (t < radix) {
            uint at = row_start + (column - phase) * POINTS + phase + (i + t * count) * joined;
            if (stores) store_complex(at, v[t] * vec2(1.0, -args.direction));
            else data[slot(held, start, t * done)] = v[t];
        }
    }
    if (!stores) barrier();
}

void kernel(uint group, uint lane) {
    stage(group, lane, R0, 1u);
    stage(group, lane, R1, D1);
    stage(group, lane, R2, D2);
    stage(group, lane, R3, D3);
    stage(group, lane, R4, D4);
    stage(group, lane, R5, D5);
    if (PASS != FFTPASS_REAL) return;
    const uint COUNT = (POINTS + 1u) / 2u;
    for (uint own = lane; own < HELD * COUNT; own += WORKGROUP) {
        uint held = own / COUNT, k = own % COUNT, row = group * HELD + held, start = row * (POINTS + 1u);
        if (row >= args.rows) return;
        store_real_bins(start, k, POINTS, data[slot(held, k, 0u)], data[slot(held, (POINTS - k) % POINTS, 0u)]);
        // The middle bin is its own partner. It has no trip to itself, which would leave most lanes idle.
        if (k == 0u && POINTS % 2u == 0u) store_complex(start + COUNT, data[slot(held, COUNT, 0u)] * vec2(1.0, -1.0));
    }
}
