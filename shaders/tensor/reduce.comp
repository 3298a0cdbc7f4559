// LANES lanes fold one chunk of a row, or of four columns. Partial results are the bits of an f32 or an integer.
#include "reduce.glsl"
#include "tensor/residue.glsl"

#if T_IS_FLOAT
#define BITS floatBitsToUint
#define VALUE uintBitsToFloat
#define GREATER max_or_nan
#define LESSER min_or_nan
const uint LEAST = 0xff800000u, GREATEST = 0x7f800000u, ONE = 0x3f800000u;

// What is folded in place of x.
float term(float x, float centre, float other) {
    switch (TERM) {
        case TERM_DEVIATION: return x - centre;
        case TERM_SQUARED_DEVIATION: return square(x - centre);
        case TERM_EXP: return is_nan(x) ? x : exp(x - (is_finite(centre) ? centre : 0.0));
        case TERM_POWER: return args.power == 0.0 ? float(!matches(x, 0.0)) : safe_pow(abs(x), args.power);
        case TERM_SIZE_MATCHES: return float(matches(abs(x), centre));
        case TERM_NOT_ZERO: return matches(x, 0.0) ? 1.0 : x;
        case TERM_TIMES_OTHER: return x * other;
    }
    return x;
}
#else
#define BITS uint
#define VALUE T
#define GREATER max
#define LESSER min
const uint LEAST = T_IS_SIGNED != 0 ? 0x80000000u : 0u, GREATEST = ~LEAST, ONE = 1u;
T term(T x, float centre, T other) { return x; }
bool matches(T a, T b) { return a == b; }
#endif

const uint NEUTRAL = FOLD == FOLD_SUM || FOLD == FOLD_RESIDUE ? 0u
    : FOLD == FOLD_PRODUCT ? ONE : FOLD == FOLD_MAX ? LEAST : FOLD == FOLD_MIN ? GREATEST : 0xffffffffu;

uint fold(uint a, uint b) {
    switch (FOLD) {
        case FOLD_SUM: return BITS(VALUE(a) + VALUE(b));
        case FOLD_PRODUCT: return BITS(VALUE(a) * VALUE(b));
        case FOLD_MAX: return BITS(GREATER(VALUE(a), VALUE(b)));
        case FOLD_MIN: return BITS(LESSER(VALUE(a), VALUE(b)));
        case FOLD_RESIDUE: return add_residues(a, b);
    }
    return min(a, b);
}

uvec4 fold(uvec4 a, uvec4 b) { return uvec4(fold(a.x, b.x), fold(a.y, b.y), fold(a.z, b.z), fold(a.w, b.w)); }

TEAM_REDUCTION(team_fold, uint, fold, uint, uint)
shared uvec4 columns[ROWS ? 1u : WORKGROUP];

// `positions` are the four elements' indices along the folded axis.
uvec4 fetch(uint i, int count, uvec4 positions, T4 targets, vec4 centres) {
    uvec4 bits;
    if (HAS_EARLIER) {
        bits = uvec4(load4_earlier(i, count));
    } else {
        T4 x = load4_x(i, count), other = HAS_OTHER ? load4_other(i, count) : T4(0);
        if (TERM != TERM_ITSELF) UNROLLED(c, 4u) x[c] = term(x[c], centres[c], other[c]);
        UNROLLED(c, 4u) bits[c] = FOLD != FOLD_FIND ? BITS(x[c]) : matches(x[c], targets[c]) ? positions[c] : NEUTRAL;
        if (FOLD == FOLD_RESIDUE) UNROLLED(c, 4u) bits[c] = residue(x[c]);
    }
    return mix(uvec4(NEUTRAL), bits, WIDE ? bvec4(count > 0) : first(count));
}

void finish(uint i, uint bits) {
#if T_IS_FLOAT
    if (FOLD == FOLD_SUM && args.divisor != 1.0) bits = BITS(VALUE(bits) / args.divisor);
#endif
    if (HAS_LATER) store_later(i, int(bits)); else store_y(i, VALUE(bits));
}

void kernel(uint group, uint lane) {
    // Neighbouring lanes read neighbouring quads: along the row, or ACROSS the columns and then down them.
    const uint TEAMS = WORKGROUP / LANES, STEP = ROWS ? 4u : 1u;
    uint team = group * TEAMS + lane / (LANES * ACROSS) * ACROSS + lane % ACROSS, place = lane / ACROSS % LANES;
    uint quads = ROWS ? 1u : (args.inner + 3u) / 4u, column = team % quads * 4u;
    uint result = team / quads, outer = result / args.parts, begin = result % args.parts * args.chunk;
    int width = outer < args.outer ? int(args.inner - column) : 0;
    uint end = width > 0 ? min(begin + args.chunk, args.len) : 0u;

    T4 targets = T4(0);
    vec4 centres = vec4(0.0);
    if (HAS_TARGETS || HAS_CENTRES) UNROLLED(c, 4u) if (ROWS ? width > 0 : c < width) {
        uint i = outer * args.inner + (ROWS ? 0u : column + c);
        if (HAS_TARGETS) targets[c] = load_targets(i);
        if (HAS_CENTRES) centres[c] = load_centres(i);
    }
#if T_IS_FLOAT
    // The targets are each row's greatest logit, and a NaN is greatest.
    if (TERM == TERM_LOGIT) UNROLLED(c, 4u) {
        if (is_nan(targets[c])) raise_fault(FAULT_WEIGHT, 0u, BITS(targets[c]), 0u);
        if (BITS(targets[c]) == LEAST) raise_fault(FAULT_TOTAL_WEIGHT, 0u, 0u, 0u);
    }
#endif
    uvec4 total = uvec4(NEUTRAL);
    for (uint start = begin + place * STEP; start < end; start += 4u * LANES * STEP) {
        uvec4 next[4];
        UNROLLED(j, 4u) {
            uint at = start + j * LANES * STEP, i = outer * args.len + at;
            next[j] = ROWS ? fetch(i, int(end - at), at + uvec4(0, 1, 2, 3), targets, centres)
                           : fetch(i * args.inner + column, at < end ? width : 0, uvec4(at), targets, centres);
        }
        total = fold(total, fold(fold(next[0], next[1]), fold(next[2], next[3])));
    }

    if (ROWS) {
        uint bits = team_fold(fold(fold(total.x, total.y), fold(total.z, total.w)), lane, LANES);
        if (place == 0u && width > 0) finish(result, bits);
    } else {
        [[unroll]] for (uint step = LANES / 2u; step > 0u; step /= 2u) {
            if (place >= step && place < 2u * step) columns[lane] = total;
            barrier();
            if (place < step) total = fold(total, columns[lane + step * ACROSS]);
        }
        UNROLLED(c, 4u) if (place == 0u && int(c) < width) finish(result * args.inner + column + c, total[c]);
    }
}
