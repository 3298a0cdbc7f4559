// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3").

uvec4 philox(uvec4 counter, uvec2 key) {
    UNROLLED(pass, 10u) {
        uvec2 high, low;
        umulExtended(counter.xz, uvec2(0xd2511f53u, 0xcd9e8d57u), high, low);
        counter = uvec4(high.y ^ counter.y ^ key.x, low.y, high.x ^ counter.w ^ key.y, low.x);
        key += uvec2(0x9e3779b9u, 0xbb67ae85u);
    }
    return counter;
}

// The words for elements 4 * quad to 4 * quad + 3 of a draw, which is a key and the number of draws before it.
uvec4 random_words(uvec4 draw, uint quad) { return philox(uvec4(quad, 0u, draw.zw), draw.xy); }

// In [0, 1), on a grid of 2^-24.
vec4 unit_interval(uvec4 words) { return vec4(words >> 8) / 16777216.0; }
