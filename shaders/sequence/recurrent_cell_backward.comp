#include "sequence/recurrent.glsl"

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, at = i / args.hidden * args.width + i % args.hidden;
    if (i >= args.batch * args.hidden) return;
    vec4 x = load4_gates(at, args.hidden, int(GATES)), m = load4_mixed(at, args.hidden, int(GATES));
    vec2 d = vec2(HAS_DNEXT_H ? load_dnext_h(i) : 0.0, HAS_DNEXT_C ? load_dnext_c(i) : 0.0);
    Slopes slopes = retreat(x, m, vec2(load_h(i), HAS_C ? load_c(i) : 0.0), d);
    store4_dgates(at, args.hidden, int(GATES), slopes.x);
    if (HAS_DMIXED) store4_dmixed(at, args.hidden, int(GATES), slopes.m);
    if (HAS_DH) store_dh(i, slopes.state.x);
    if (HAS_DC) store_dc(i, slopes.state.y);
}
