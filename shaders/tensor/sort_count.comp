#include "tensor/sort.glsl"

const uint QUADS = TILE / WORKGROUP / 4u;
shared uint tally[DIGITS];

void kernel(uint group, uint lane) {
    uint tiles = ceil_div(args.len, TILE), row = group / tiles, tile = group % tiles, start = tile * TILE + 4u * lane;
    uvec4 words[QUADS];
    UNROLLED(j, QUADS) {
        uint column = start + 4u * j * WORKGROUP;
        words[j] = load4_words(row * args.len + column, int(args.len - column));
    }
    UNROLLED(j, DIGITS / WORKGROUP) tally[j * WORKGROUP + lane] = 0u;
    barrier();
    UNROLLED(j, QUADS) UNROLLED(c, 4u) {
        if (start + 4u * j * WORKGROUP + c < args.len) atomicAdd(tally[(key_of(words[j][c]) >> args.shift) % DIGITS], 1u);
    }
    barrier();
    UNROLLED(j, DIGITS / WORKGROUP) {
        uint digit = j * WORKGROUP + lane;
        store_counts((row * DIGITS + digit) * tiles + tile, tally[digit]);
    }
}
