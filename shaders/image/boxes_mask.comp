// A workgroup tests one word of 32 earlier boxes against a box in each lane.
#include "image/boxes.glsl"

shared vec4 earlier[32];
shared int kinds[32];

void read_box(uint image, uint rank, out vec4 corners, out int kind) {
    uint at = image * args.count + uint(load_order(image * args.count + min(rank, args.count - 1u)));
    corners = load4_boxes(4u * at, 4);
    kind = HAS_CLASSES ? load_classes(at) : 0;
}

void kernel(uint group, uint lane) {
    uint blocks = ceil_div(args.len, WORKGROUP), words = ceil_div(args.start + args.len, 32u);
    uint word = group / blocks % words, image = group / blocks / words, own = group % blocks * WORKGROUP + lane;
    uint rank = args.start + own, flags = image * ceil_div(args.count, 32u);
    vec4 corners;
    int kind;
    if (lane < 32u) {
        read_box(image, 32u * word + lane, corners, kind);
        earlier[lane] = corners;
        kinds[lane] = kind;
    }
    read_box(image, rank, corners, kind);
    bool settled = 32u * word < args.start;
    uint rivals = settled ? ~load_dropped(flags + word)
        : word < rank / 32u ? ~0u : word == rank / 32u ? (1u << rank % 32u) - 1u : 0u;
    barrier();
    if (own >= args.len) return;

    uint bits = 0u;
    if (rivals != 0u) UNROLLED(i, 32u) {
        vec2 areas = overlap(earlier[i], corners);
        bits |= uint(areas.x > 0.0 && areas.x > args.threshold * areas.y && (!HAS_CLASSES || kinds[i] == kind)) << i;
    }
    bits &= rivals;
    if (!settled) store_covered((image * ceil_div(args.len, 32u) + word - args.start / 32u) * args.len + own, bits);
    else if (bits != 0u) atomic_or_dropped(flags + rank / 32u, 1u << rank % 32u);
}
