#include "sequence/recurrent.glsl"

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, at = i / args.hidden * args.width + i % args.hidden;
    if (i >= args.batch * args.hidden) return;
    vec4 x = load4_gates(at, args.hidden, int(GATES)), m = load4_mixed(at, args.hidden, int(GATES));
    vec2 next = advance(x, m, vec2(load_h(i), HAS_C ? load_c(i) : 0.0));
    store_next_h(i, next.x);
    if (HAS_NEXT_C) store_next_c(i, next.y);
}
