// The quantised GEMV, for few rows, where reading the weights sets the time. A workgroup owns COLUMNS rows of them, and ROWS rows
// of x; each lane sums runs of RUN pieces. With GATED, half of those rows are gates, which lie n rows before the rest.
#include "llm/formats.glsl"
#include "nn/grouped_find.glsl"

// A row's sum of squares comes after its products.
const uint SUMS = COLUMNS + 1u, OUTPUTS = GATED ? COLUMNS / 2u : COLUMNS;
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

void add_floats(Piece weights[COLUMNS], uint r, uint row, uint index) {
    mat4 x, gain;
    LOAD_SIXTEEN(x, load16_x, 16u * (row * args.pieces + index))
    if (HAS_GAIN) {
        sums[r][COLUMNS] += dot16(x, x);
        LOAD_SIXTEEN(gain, load16_gain, 16u * index)
        x = matrixCompMult(x, gain);
    }
    UNROLLED(c, COLUMNS) {
        sums[r][c] += weights[c].scale * dot16(unscaled(weights[c]), x);
        if (HAS_OFFSET) sums[r][c] += weights[c].offset * total(x);
    }
}

void add_integers(Piece weights[COLUMNS], uint r, uint row, uint index) {
    uint piece = row * args.pieces + index;
    uvec4 x = load16_x_body(8u * piece);
    float scale = decode_f16(load_x_rest(piece & ~1u));
    int whole = dot_bytes(uvec4(ONES), x);
    UNROLLED(c, COLUMNS) {
        float sum = weights[c].scale * float(dot_bytes(weights[c].words[0], x) - int(MIDDLE) * whole);
        if (HAS_OFFSET) sum += weights[c].offset * float(whole);
        sums[r][c] += scale * sum;
    }
}

// SiLU, or GELU's tanh form x · σ(2 √(2/π) (x + 0.044715 x³)).
float activated(float x) { return x * sigmoid(GELU ? 1.5957691216 * x * (1.0 + 0.044715 * x * x) : x); }

float finished(uint r, uint c) {
    float sum = 0.0;
    for (uint part = 0u; part < PARTS; ++part) sum += parts[(r * SUMS + c) * PARTS + part];
    return sum;
}

void kernel(uint group, uint lane) {
    uint tiles = ceil_div(args.m, ROWS), top = group % tiles * ROWS, left = group / tiles * OUTPUTS;
    uint matrix = HAS_BOUNDS ? group_of_tile(top, args.count) : 0u, rows[COLUMNS];
    UNROLLED(c, COLUMNS) rows[c] = (matrix + c / OUTPUTS) * args.n + min(left + c % OUTPUTS, args.n - 1u);
    UNROLLED(r, ROWS) UNROLLED(c, SUMS) sums[r][c] = 0.0;

    uint end = matrix < args.count ? args.pieces : 0u;
    for (uint start = lane * RUN; start < end; start += WORKGROUP * RUN) UNROLLED(p, RUN) {
        Piece weights[COLUMNS];
        UNROLLED(c, COLUMNS) weights[c] = decode(rows[c], start + p);
        UNROLLED(r, ROWS) {
            uint row = min(top + r, args.m - 1u);
            if (HAS_X_BODY) add_integers(weights, r, row, start + p); else add_floats(weights, r, row, start + p);
        }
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
        float y = norm * finished(r, c) + (HAS_BIAS ? load_bias(column) : 0.0);
        if (GATED) y = activated(y) * (norm * finished(r, OUTPUTS + c) + (HAS_BIAS ? load_bias(args.n + column) : 0.0));
        store_y(at, HAS_RESIDUAL ? y + load_residual(at) : y);
    }
}
