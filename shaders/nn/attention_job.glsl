// A workgroup owns OWN_TILE rows of one head: queries, or with OWNS_KEYS keys. It walks over the other side's rows
// in tiles of OTHER_TILE. Scores are in units of log2, so that an exponential is one instruction.
#include "math.glsl"

// A running maximum starts at NO_SCORE, far enough above HIDDEN that a hidden score's exponential is 0.
const float NO_SCORE = -1e30, HIDDEN = -3e38;

uint batch, own_head, own_start, own_heads, own_rows, other_rows;
// The walk: `other_tiles` from row `other_first`, for each head of the other side that meets this one.
uint other_first, other_tiles, steps;

void find_job(uint group) {
    own_heads = OWNS_KEYS ? args.groups : args.heads;
    own_rows = OWNS_KEYS ? args.keys : args.queries;
    other_rows = OWNS_KEYS ? args.queries : args.keys;
    uint tiles = ceil_div(own_rows, OWN_TILE);
    batch = group / tiles / own_heads;
    own_head = group / tiles % own_heads;
    // Under a causal mask, the tiles with the longest walk go first.
    own_start = OWN_TILE * (OWNS_KEYS ? group % tiles : tiles - 1u - group % tiles);
    other_first = CAUSAL && OWNS_KEYS ? min(own_start, other_rows) : 0u;
    uint end = CAUSAL && !OWNS_KEYS ? min(own_start + OWN_TILE, other_rows) : other_rows;
    other_tiles = ceil_div(end - other_first, OTHER_TILE);
    steps = other_tiles * (OWNS_KEYS ? args.heads / args.groups : 1u);
}

// The head and the first row of a step's tile. After the last step the rows are out of range.
uvec2 other_tile(uint step) {
    uint shared_by = args.heads / args.groups;
    if (step >= steps) return uvec2(0u, other_rows);
    if (!OWNS_KEYS) return uvec2(own_head / shared_by, step * OTHER_TILE);
    return uvec2(own_head * shared_by + step / other_tiles, other_first + step % other_tiles * OTHER_TILE);
}

uint row_start(uint strides[3], uint head, uint row) { return batch * strides[0] + head * strides[1] + row * strides[2]; }
uint result_start(uint own) { return ((batch * own_rows + own) * own_heads + own_head) * args.size; }
uint query_index(uint head, uint query) { return (batch * args.heads + head) * args.queries + query; }

struct Pair {
    uint head, query, key;
};

Pair pair(uint own, uint other_head, uint other) { return OWNS_KEYS ? Pair(other_head, other, own) : Pair(own_head, own, other); }
bool exists(Pair at) { return at.query < args.queries && at.key < args.keys; }
uint score_index(Pair at) { return query_index(at.head, at.query) * args.keys + at.key; }
uint strided(Pair at, uint steps[4]) { return batch * steps[0] + at.head * steps[1] + at.query * steps[2] + at.key * steps[3]; }

bool visible(Pair at) {
    if (!exists(at) || CAUSAL && at.key > at.query) return false;
    return !HAS_MASK || load_mask(strided(at, args.mask_strides)) != 0u;
}

// For `rows` own rows and the tile at `other`: whether every pair is visible, and whether none is.
bool all_visible(uint own, uint rows, uint other) {
    bool ordered = OWNS_KEYS ? own + rows <= other + 1u : other + OTHER_TILE <= own + 1u;
    return !HAS_MASK && other + OTHER_TILE <= other_rows && (!CAUSAL || ordered);
}

bool none_visible(uint own, uint rows, uint other) {
    return own >= own_rows || CAUSAL && (OWNS_KEYS ? own >= other + OTHER_TILE : other >= own + rows);
}
