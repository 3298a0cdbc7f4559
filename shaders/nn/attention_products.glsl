// The baseline's two products, a chunk of the head at a time so that any head fits 16 KiB of shared memory.
// A lane has LANE_ROWS own rows. Of a tile's scores it has the columns `part + 8 c`; of a result, every eighth quad.
#include "nn/attention_extras.glsl"
#include "tensor/half_dot.glsl"

// A chunk is 32 words. For the scores, those of f16 may stay packed.
const bool PACKS = PACKED && T_PRECISION == 11u;
const uint PITCH = 9u, LANE_ROWS = OWN_TILE / 16u, SCORE_COLUMNS = PACKS ? 64u : 32u;
// The registers hold no whole result of a large head, so SLICES workgroups share its columns.
const uint CHUNKS = (HEAD / SLICES + 31u) / 32u;
// The own side's chunk, or a tile of weights; and the other side's chunk.
shared uvec4 own_chunk[OWN_TILE * PITCH], other_chunk[OTHER_TILE * PITCH];

// A lane's rows are `down + 16 r`.
uint down, part, first_column;

void start(uint group, uint lane) {
    seed_dropout();
    first_column = group % SLICES * (HEAD / SLICES);
    down = lane / 8u;
    part = lane % 8u;
}

#define STAGE(target, tile_rows, load4, strides, at, rows, first, packs) \
    UNROLLED(j, tile_rows / 16u) { \
        uint row = at.y + down + 16u * j, column = first + (packs ? 8u : 4u) * part, i = row_start(strides, at.x, row) + column; \
        int count = row < rows ? int(args.size - column) : 0; \
        vec4 low = load4(i, count), high = packs ? load4(i + 4u, count - 4) : vec4(0.0); \
        target[(down + 16u * j) * PITCH + part] = \
            packs ? uvec4(paired(low.x, low.y), paired(low.z, low.w), paired(high.x, high.y), paired(high.z, high.w)) : floatBitsToUint(low); \
    }

float add_score(float sum, uvec4 own, uvec4 other) {
    if (!PACKS) return sum + dot(uintBitsToFloat(own), uintBitsToFloat(other));
    return add_dot(add_dot(add_dot(add_dot(sum, own.x, other.x), own.y, other.y), own.z, other.z), own.w, other.w);
}

void add_scores(inout vec4 scores[LANE_ROWS]) {
    for (uint quad = 0u; quad < min(8u, HEAD * 8u / SCORE_COLUMNS); ++quad) {
        uvec4 others[4];
        UNROLLED(c, 4u) others[c] = other_chunk[(part + 8u * c) * PITCH + quad];
        UNROLLED(r, LANE_ROWS) {
            uvec4 own = own_chunk[(down + 16u * r) * PITCH + quad];
            UNROLLED(c, 4u) scores[r][c] = add_score(scores[r][c], own, others[c]);
        }
    }
}

// scores = own · otherᵀ
#define SCORES(scores, load_own, own_strides, load_other, other_strides, tile) \
    vec4 scores[LANE_ROWS]; \
    UNROLLED(r, LANE_ROWS) scores[r] = vec4(0.0); \
    ROLLED(chunk, (HEAD + SCORE_COLUMNS - 1u) / SCORE_COLUMNS) { \
        barrier(); \
        STAGE(own_chunk, OWN_TILE, load_own, own_strides, uvec2(own_head, own_start), own_rows, SCORE_COLUMNS * chunk, PACKS) \
        STAGE(other_chunk, OTHER_TILE, load_other, other_strides, tile, other_rows, SCORE_COLUMNS * chunk, PACKS) \
        barrier(); \
        add_scores(scores); \
    }

// Lets every lane of a row read the whole row.
void share(vec4 values[LANE_ROWS]) {
    barrier();
    UNROLLED(r, LANE_ROWS) own_chunk[(down + 16u * r) * PITCH + part] = floatBitsToUint(values[r]);
    barrier();
}

vec4 shared_quad(uint r, uint quad) { return uintBitsToFloat(own_chunk[(down + 16u * r) * PITCH + quad]); }

void add_weighted(inout vec4 sums[LANE_ROWS]) {
    for (uint quad = 0u; quad < 8u; ++quad) {
        mat4 others;
        UNROLLED(c, 4u) others[c] = uintBitsToFloat(other_chunk[(quad + 8u * c) * PITCH + part]);
        UNROLLED(r, LANE_ROWS) sums[r] += others * shared_quad(r, quad);
    }
}

// sums += weights · other
#define ACCUMULATE(sums, weights, load_other, other_strides, tile) \
    share(weights); \
    UNROLLED(chunk, CHUNKS) { \
        if (chunk > 0u) barrier(); \
        STAGE(other_chunk, OTHER_TILE, load_other, other_strides, tile, other_rows, first_column + 32u * chunk, false) \
        barrier(); \
        add_weighted(sums[chunk]); \
    }

#define STORE(store4, sums, row_factors) \
    ROLLED(chunk, CHUNKS) { \
        mat4 rows = mat4(0.0); \
        PICK(picked, chunk, CHUNKS) UNROLLED(r, LANE_ROWS) rows[r] = sums[picked][r] * row_factors[r]; \
        UNROLLED(r, LANE_ROWS) { \
            uint row = own_start + down + 16u * r, column = first_column + 32u * chunk + 4u * part; \
            store4(result_start(row) + column, row < own_rows ? int(args.size - column) : 0, rows[r]); \
        } \
    }

Pair pair_at(uint r, uint c, uvec2 tile) { return pair(own_start + down + 16u * r, tile.x, tile.y + part + 8u * c); }

// Scores in units of log2.
// Both passes must round them alike, so nothing is contracted.
vec4 scaled4(vec4 products, uint r, uvec2 tile) {
    if (CAPPED) UNROLLED(c, 4u) products[c] = squashed(products[c]);
    precise vec4 scores = products * score_factor();
    if (HAS_BIAS) UNROLLED(c, 4u) scores[c] += bias_of(pair_at(r, c, tile));
    return scores;
}

vec4 dropout_factors(uint r, uvec2 tile) {
    vec4 factors;
    UNROLLED(c, 4u) factors[c] = dropout_factor(pair_at(r, c, tile));
    return factors;
}

bvec4 visible4(uint r, uvec2 tile) {
    bvec4 seen = bvec4(true);
    if (!all_visible(own_start, OWN_TILE, tile.y)) {
        UNROLLED(c, 4u) seen[c] = visible(pair_at(r, c, tile));
    }
    return seen;
}
