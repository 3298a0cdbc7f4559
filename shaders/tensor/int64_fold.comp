// A lane folds every `parts`th element, so that neighbours read neighbours. A partial result's third word extends a sum to
// 96 bits, which no tensor overflows, or is the position of a maximum or a minimum.
#include "tensor/int64.glsl"

uvec3 fold(uvec3 a, uvec3 b) {
    if (FOLD == FOLD_PRODUCT) return uvec3(mul64(a.xy, b.xy), 0u);
    if (FOLD == FOLD_SUM) {
        uvec2 low = add64(a.xy, b.xy);
        return uvec3(low, a.z + b.z + uint(below64(low, a.xy)));
    }
    return (a.xy == b.xy ? a.z < b.z : less64(a.xy, b.xy) == (FOLD == FOLD_MIN)) ? a : b;
}

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i >= args.outer * args.parts * args.inner) return;
    uint column = i % args.inner, part = i / args.inner % args.parts, outer = i / args.inner / args.parts;
    // Not `?:`, since lavapipe folds a choice between constant vectors by a specialisation constant wrongly.
    uvec3 total = uvec3(0u);
    if (FOLD == FOLD_PRODUCT) total.x = 1u;
    if (FOLD == FOLD_MAX) total = uvec3(LEAST64, ~0u);
    if (FOLD == FOLD_MIN) total = uvec3(GREATEST64, ~0u);
    for (uint position = part; position < args.len; position += args.parts) {
        uint at = args.words * ((outer * args.len + position) * args.inner + column);
        uvec3 next = uvec3(load_x(at), load_x(at + 1u), position);
        if (args.words == 3u) next.z = load_x(at + 2u);
        else if (FOLD == FOLD_SUM) next.z = extend64(next.y).y;
        total = fold(total, next);
    }
    if (FOLD == FOLD_SUM && args.parts == 1u && total.z != extend64(total.y).y) raise_fault(FAULT_OVERFLOW, 0u, 0u, 0u);
    UNROLLED(word, 3u) store_y(3u * i + word, total[word]);
}
