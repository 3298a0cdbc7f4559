// In place: a row that takes others in at this level is read by no other lane, and the last level leaves each run's result
// in its first row.
#include "tensor/int64.glsl"

uvec2 value(uint i) { return uvec2(load_values(2u * i), load_values(2u * i + 1u)); }

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane, entry = i / args.width;
    if (entry >= args.count) return;
    uint place = load_places(entry);
    if (place >= args.rows || (entry - load_starts(place)) % (args.span * args.fan) != 0u) return;
    uint end = min(load_starts(place + 1u), entry + args.span * args.fan);
    uvec2 total = value(i);
    for (uint other = entry + args.span; other < end; other += args.span) {
        uvec2 next = value(i + (other - entry) * args.width);
        total = MERGE == MERGE_SUM ? add64(total, next)
            : MERGE == MERGE_PROD  ? mul64(total, next)
            : less64(total, next) == (MERGE == MERGE_MAX) ? next : total;
    }
    store_values(2u * i, total.x);
    store_values(2u * i + 1u, total.y);
}
