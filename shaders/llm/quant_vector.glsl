// The quantised GEMV, for few rows, where reading the weights sets the time. A workgroup owns COLUMNS rows of them, and ROWS rows
// of x; each lane sums runs of RUN pieces. With GATED, half of those rows are gates, whose matrices lie before the others.
//
// With ROUNDS a run is 32 values, which the lane rounds to bytes with one scale, as in q8_1. Every workgroup does that anew,
// which costs less than a dispatch of its own would.
//
// `routes` has an expert and its share for each of a token's ACTIVE slots. A row of y is then one slot, or with COMBINES the
// weighted sum of a token's slots, whose rows of x count as one long row.
#include "llm/formats.glsl"
#include "llm/gating.glsl"
#include "nn/grouped_find.glsl"

// A row's sum of squares comes after its products.
const uint SUMS = COLUMNS + 1u, OUTPUTS = GATED ? COLUMNS / 2u : COLUMNS;
const bool PAIRS_SHARE_A_SCALE = BLOCK <= 2u || FORMAT == FORMAT_Q4_K || FORMAT == FORMAT_Q5_K || FORMAT == FORMAT_IQ4_XS;
#if HAS_SUBGROUPS
const uint PARTS = (WORKGROUP + SUBGROUP - 1u) / SUBGROUP;
#else
const uint PARTS = WORKGROUP;
#endif
shared float parts[ROWS * SUMS * PARTS];
float sums[ROWS][SUMS];

#define LOAD_SIXTEEN(quads, load16, start) \
    UNROLLED(part, T_BYTES) { \
        uvec4 bits = load16(start + 16u / T_BYTES * part); \
        if (T_BYTES == 4u) quads[part] = uintBitsToFloat(bits); \
        else UNROLLED(i, 2u) quads[2u * part + i] = unpack_halves(i == 0u ? bits.xy : bits.zw, T_PRECISION == 11u); \
    }

// A piece of x times any gain. The norm's factor comes last, since it is one number for the row.
mat4 activations(uint r, uint row, uint index) {
    mat4 x, gain;
    LOAD_SIXTEEN(x, load16_x, 16u * (row * args.pieces + index))
    if (!HAS_GAIN) return x;
    sums[r][COLUMNS] += dot16(x, x);
    LOAD_SIXTEEN(gain, load16_gain, 16u * index)
    return matrixCompMult(x, gain);
}

void add_floats(uint weight_rows[COLUMNS], uint rows[ROWS], uint index, float share) {
    Piece weights[COLUMNS];
    UNROLLED(c, COLUMNS) weights[c] = decode(weight_rows[c], index);
    UNROLLED(r, ROWS) {
        mat4 x = activations(r, rows[r], index);
        if (COMBINES) x *= share;
        UNROLLED(c, COLUMNS) {
            sums[r][c] += weights[c].scale * dot16(unscaled(weights[c]), x);
            if (HAS_OFFSET) sums[r][c] += weights[c].offset * total(x);
        }
    }
}

// Two pieces as signed bytes, and the sum of each one's.
struct Rounded {
    uvec4 bytes[2];
    ivec2 totals;
    float scale;
};

Rounded to_bytes(mat4 x[2]) {
    vec4 peaks = vec4(1e-30);
    UNROLLED(p, 2u) UNROLLED(i, 4u) peaks = max(peaks, abs(x[p][i]));
    float peak = max4(peaks), inverse = 127.0 / peak;
    Rounded own;
    UNROLLED(p, 2u) {
        UNROLLED(i, 4u) {
            // Adding 2²³ + 128 leaves the nearest whole number, plus 128, in the lowest byte.
            uvec4 bits = floatBitsToUint(fma(x[p][i], vec4(inverse), vec4(8388736.0)));
            own.bytes[p][i] = (((bits.w * 256u + bits.z) * 256u + bits.y) * 256u + bits.x - 0x4b000000u) ^ 0x80808080u;
        }
        own.totals[p] = dot_bytes(uvec4(ONES), own.bytes[p]);
    }
    // A maximum may drop a NaN. With a gain, the sum of squares carries it on.
    own.scale = HAS_GAIN || is_finite(total(x[0] + x[1])) ? peak * (1.0 / 127.0) : NAN;
    return own;
}

void add_integers(uint weight_rows[COLUMNS], uint rows[ROWS], uint index, float share) {
    Rounded x[ROWS];
    UNROLLED(r, ROWS) {
        x[r] = to_bytes(mat4[](activations(r, rows[r], index), activations(r, rows[r], index + 1u)));
        if (COMBINES) x[r].scale *= share;
    }
    UNROLLED(c, COLUMNS) {
        Piece first_piece = decode(weight_rows[c], index), second_piece = decode(weight_rows[c], index + 1u);
        UNROLLED(r, ROWS) {
            ivec2 totals = x[r].totals;
            ivec2 dots = ivec2(dot_bytes(first_piece.words[0], x[r].bytes[0]), dot_bytes(second_piece.words[0], x[r].bytes[1]));
            dots -= int(MIDDLE) * totals;
            float sum = first_piece.scale * float(PAIRS_SHARE_A_SCALE ? dots.x + dots.y : dots.x);
            if (HAS_OFFSET) sum += first_piece.offset * float(PAIRS_SHARE_A_SCALE ? totals.x + totals.y : totals.x);
            if (!PAIRS_SHARE_A_SCALE) sum += second_piece.scale * float(dots.y);
            if (!PAIRS_SHARE_A_SCALE && HAS_OFFSET) sum += second_piece.offset * float(totals.y);
            sums[r][c] += x[r].scale * sum;
        }
    }
}

uint expert_of(uint slot) {
    uint expert = load_routes(2u * slot);
    return check_index(expert, args.count) ? expert : 0u;
}

float share_of(uint slot) { return uintBitsToFloat(load_routes(2u * slot + 1u)); }

float finished(uint r, uint c) {
    float sum = 0.0;
    for (uint part = 0u; part < PARTS; ++part) sum += parts[(r * SUMS + c) * PARTS + part];
    return sum;
}

float bias_at(uint row, uint matrix, uint column) {
    if (!HAS_BIAS) return 0.0;
    if (!COMBINES) return load_bias(matrix * args.n + column);
    float sum = 0.0;
    UNROLLED(slot, ACTIVE) sum += share_of(row * ACTIVE + slot) * load_bias(expert_of(row * ACTIVE + slot) * args.n + column);
    return sum;
}

void kernel(uint group, uint lane) {
    uint tiles = ceil_div(args.m, ROWS), top = group % tiles * ROWS, left = group / tiles * OUTPUTS;
    uint matrix = HAS_BOUNDS ? group_of_tile(top, args.count) : HAS_ROUTES && !COMBINES ? expert_of(top) : 0u;
    UNROLLED(r, ROWS) UNROLLED(c, SUMS) sums[r][c] = 0.0;

    uint runs = args.pieces / RUN, end = matrix >= args.count ? 0u : COMBINES ? ACTIVE * runs : runs;
    for (uint run = lane; run < end; run += WORKGROUP) {
        uint slot = COMBINES ? top * ACTIVE + run / runs : 0u, own = COMBINES ? expert_of(slot) : matrix;
        uint start = (COMBINES ? run % runs : run) * RUN, weight_rows[COLUMNS], rows[ROWS];
        UNROLLED(c, COLUMNS) weight_rows[c] = (own + c / OUTPUTS * args.count) * args.n + min(left + c % OUTPUTS, args.n - 1u);
        UNROLLED(r, ROWS) rows[r] = COMBINES ? slot : min(top + r, args.m - 1u) / ACTIVE;
        float share = COMBINES ? share_of(slot) : 1.0;
        if (ROUNDS) add_integers(weight_rows, rows, start, share);
        else UNROLLED(p, RUN) add_floats(weight_rows, rows, start + p, share);
    }

    UNROLLED(r, ROWS) UNROLLED(c, HAS_GAIN ? SUMS : COLUMNS) {
#if HAS_SUBGROUPS
        float sum = subgroupAdd(sums[r][c]);
        if (lane % SUBGROUP == 0u) parts[(r * SUMS + c) * PARTS + lane / SUBGROUP] = sum;
#else
        parts[(r * SUMS + c) * PARTS + lane] = sums[r][c];
#endif
    }
    barrier();
    for (uint i = lane; i < ROWS * OUTPUTS; i += WORKGROUP) {
        uint r = i / OUTPUTS, c = i % OUTPUTS, column = left + c, at = (top + r) * args.n + column;
        if (top + r >= args.m || column >= args.n) continue;
        float norm = HAS_GAIN ? inversesqrt(finished(r, COLUMNS) / float(16u * args.pieces) + args.eps) : 1.0;
        float y = norm * finished(r, c) + bias_at(top, matrix, column);
        if (GATED) y = gated(y, norm * finished(r, OUTPUTS + c) + bias_at(top, args.count + matrix, column));
        if (HAS_RESIDUAL) y += load_residual(at);
        if (HAS_SCORES) store_scores(at, y); else store_y(at, y);
    }
}
