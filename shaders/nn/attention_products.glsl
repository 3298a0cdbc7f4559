// The baseline's two products, 32 columns of the head at a time so that any head fits 16 KiB of shared memory.
// A lane has four own rows. Of a tile's scores it has the columns `part + 8 c`; of a result, every eighth quad.
#include "nn/attention_extras.glsl"

const uint PITCH = 9u, CHUNKS = (HEAD + 31u) / 32u;
// The own side's chunk, or a tile of weights; and the other side's chunk.
shared vec4 own_chunk[OWN_TILE * PITCH], other_chunk[OTHER_TILE * PITCH];

// A lane's rows are `down + 16 r`.
uint down, part;

#define STAGE(target, tile_rows, load4, strides, at, rows, chunk) \
    UNROLLED(j, tile_rows / 16u) { \
        uint row = at.y + down + 16u * j, column = 32u * chunk + 4u * part; \
        int count = row < rows ? int(args.size - column) : 0; \
        target[(down + 16u * j) * PITCH + part] = load4(row_start(strides, at.x, row) + column, count); \
    }

void add_scores(inout vec4 scores[4]) {
    for (uint quad = 0u; quad < 8u; ++quad) {
        mat4 others;
        UNROLLED(c, 4u) others[c] = other_chunk[(part + 8u * c) * PITCH + quad];
        UNROLLED(r, 4u) scores[r] += own_chunk[(down + 16u * r) * PITCH + quad] * others;
    }
}

// scores = own · otherᵀ
#define SCORES(scores, load_own, own_strides, load_other, other_strides, tile) \
    vec4 scores[4] = vec4[](vec4(0.0), vec4(0.0), vec4(0.0), vec4(0.0)); \
    for (uint chunk = 0u; chunk < CHUNKS; ++chunk) { \
        barrier(); \
        STAGE(own_chunk, OWN_TILE, load_own, own_strides, uvec2(own_head, own_start), own_rows, chunk) \
        STAGE(other_chunk, OTHER_TILE, load_other, other_strides, tile, other_rows, chunk) \
        barrier(); \
        add_scores(scores); \
    }

// Lets every lane of a row read the whole row.
void share(vec4 values[4]) {
    barrier();
    UNROLLED(r, 4u) own_chunk[(down + 16u * r) * PITCH + part] = values[r];
    barrier();
}

vec4 shared_quad(uint r, uint quad) { return own_chunk[(down + 16u * r) * PITCH + quad]; }

void add_weighted(inout vec4 sums[4]) {
    for (uint quad = 0u; quad < 8u; ++quad) {
        mat4 others;
        UNROLLED(c, 4u) others[c] = other_chunk[(quad + 8u * c) * PITCH + part];
        UNROLLED(r, 4u) sums[r] += others * shared_quad(r, quad);
    }
}

// sums += weights · other
#define ACCUMULATE(sums, weights, load_other, other_strides, tile) \
    share(weights); \
    UNROLLED(chunk, CHUNKS) { \
        if (chunk > 0u) barrier(); \
        STAGE(other_chunk, OTHER_TILE, load_other, other_strides, tile, other_rows, chunk) \
        barrier(); \
        add_weighted(sums[chunk]); \
    }

#define STORE(store4, sums, row_factors) \
    ROLLED(chunk, CHUNKS) { \
        mat4 rows = mat4(0.0); \
        PICK(picked, chunk, CHUNKS) UNROLLED(r, 4u) rows[r] = sums[picked][r] * row_factors[r]; \
        UNROLLED(r, 4u) { \
            uint row = own_start + down + 16u * r, column = 32u * chunk + 4u * part; \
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
