// A workgroup owns OWN_TILE rows of one head: queries, or with OWNS_KEYS keys. It walks over the other side's rows
// in tiles of OTHER_TILE.
#include "nn/attention_scores.glsl"

uint batch, sequence, own_head, own_start, own_heads, own_rows, other_rows;
// The first query and the end of them, then the same of the keys. With `spans`, all sequences lie in one batch.
uvec4 span;
// With `spans`, a causal mask pairs the last query with the last key.
int lead;
// The walk: tiles from row `other_first` to `other_end`, for each head of the other side that meets this one.
uint other_first, other_end, steps;
// Few own rows would leave the device idle, so SPLITS workgroups share their walk, each with a result of its own.
uint split, skipped_steps;

// Whether there are rows to own: the grid gives each sequence as many tiles as the longest needs.
bool find_job(uint group) {
    split = group % SPLITS;
    group /= SPLITS;
    own_heads = OWNS_KEYS ? args.kv_heads : args.heads;
    uint tiles = ceil_div(OWNS_KEYS ? args.most_keys : args.most_queries, OWN_TILE);
    sequence = group / tiles / own_heads;
    batch = HAS_SPANS ? 0u : sequence;
    own_head = group / tiles % own_heads;
    span = HAS_SPANS ? load16_spans(4u * sequence) : uvec4(0u, args.queries, 0u, args.keys);
    lead = HAS_SPANS ? int(span.w - span.y) : 0;
    uvec4 sides = OWNS_KEYS ? span.zwxy : span;
    own_rows = sides.y;
    other_rows = sides.w;
    // Under a causal mask, the tiles with the longest walk go first.
    own_start = sides.x + OWN_TILE * (OWNS_KEYS ? group % tiles : tiles - 1u - group % tiles);
    other_first = CAUSAL && OWNS_KEYS ? clamp(int(own_start) - lead, int(sides.z), int(other_rows)) : sides.z;
    other_end = CAUSAL && !OWNS_KEYS ? clamp(int(own_start + OWN_TILE) + lead, int(sides.z), int(other_rows)) : other_rows;
    // Tiles that lie wholly outside the sliding window are skipped.
    if (WINDOWED) {
        int reach = int(args.window) - 1;
        if (OWNS_KEYS) other_end = clamp(int(own_start + OWN_TILE) - lead + reach, int(other_first), int(other_rows));
        else other_first = clamp(int(own_start) + lead - reach, int(sides.z), int(other_end));
    }
    steps = ceil_div(other_end - other_first, OTHER_TILE) * (OWNS_KEYS ? args.heads / args.kv_heads : 1u);
    if (SPLITS > 1u) {
        uint each = ceil_div(steps, SPLITS);
        skipped_steps = min(split * each, steps);
        steps = min(each, steps - skipped_steps);
    }
    return !HAS_SPANS || own_start < own_rows;
}

// Whether a causal mask lets this query see this key.
bool in_order(uint query, uint key) { return int(key - query) <= lead; }
// Whether the key is recent enough for the sliding window.
bool in_window(uint query, uint key) { return !WINDOWED || int(query - key) + lead < int(args.window); }

// The head and the first row of the first step's tile, and of the one after `step`'s. After the last step the rows are
// out of range.
uvec2 first_tile() {
    uvec2 tile = uvec2(OWNS_KEYS ? own_head * (args.heads / args.kv_heads) : own_head / (args.heads / args.kv_heads), other_first);
    if (SPLITS == 1u || steps == 0u) return tile;
    uint head_steps = ceil_div(other_end - other_first, OTHER_TILE);
    return tile + uvec2(skipped_steps / head_steps, skipped_steps % head_steps * OTHER_TILE);
}

uvec2 tile_after(uvec2 tile, uint step) {
    if (step + 1u >= steps) return uvec2(tile.x, other_rows);
    return OWNS_KEYS && tile.y + OTHER_TILE >= other_end ? uvec2(tile.x + 1u, other_first) : uvec2(tile.x, tile.y + OTHER_TILE);
}

uint row_start(uint strides[3], uint head, uint row) { return batch * strides[0] + head * strides[1] + row * strides[2]; }
uint result_start(uint own) { return (((SPLITS > 1u ? split * args.batch + batch : batch) * own_rows + own) * own_heads + own_head) * args.size; }
uint query_index(uint head, uint query) { return (batch * args.heads + head) * args.queries + query; }

uint all_queries() { return args.batch * args.heads * args.queries; }

struct Pair {
    uint head, query, key;
};

Pair pair(uint own, uint other_head, uint other) { return OWNS_KEYS ? Pair(other_head, other, own) : Pair(own_head, own, other); }
bool exists(Pair at) { return at.query < span.y && at.key < span.w; }
uint score_index(Pair at) { return query_index(at.head, at.query) * args.keys + at.key; }
uint strided(Pair at, uint steps[4]) {
    return sequence * steps[0] + at.head * steps[1] + (at.query - span.x) * steps[2] + (at.key - span.z) * steps[3];
}

bool visible(Pair at) {
    if (!exists(at) || CAUSAL && !in_order(at.query, at.key) || !in_window(at.query, at.key)) return false;
    return !HAS_MASK || load_mask(strided(at, args.mask_strides)) != 0u;
}

// For `rows` own rows and the tile at `other`: whether every pair is visible.
bool all_visible(uint own, uint rows, uint other) {
    bool ordered = OWNS_KEYS ? in_order(other, own + rows - 1u) : in_order(own, other + OTHER_TILE - 1u);
    bool recent = OWNS_KEYS ? in_window(other + OTHER_TILE - 1u, own) : in_window(own + rows - 1u, other);
    return !HAS_MASK && other + OTHER_TILE <= other_rows && (!CAUSAL || ordered) && recent;
}
