// A lane walks down four columns, with AHEAD loads in flight.
const uint AHEAD = 8u;

void kernel(uint group, uint lane) {
    uint quads = (args.inner + 3u) / 4u, own = group * WORKGROUP + lane, outer = own / quads, column = own % quads * 4u;
    if (outer >= args.outer) return;
    int width = int(args.inner - column);
    uint at = (outer * args.len + (REVERSE ? args.len - 1u : 0u)) * args.inner + column, step = REVERSE ? -args.inner : args.inner;
    precise vec4 sum = vec4(0.0);
    for (uint done = 0u; done < args.len; done += AHEAD, at += AHEAD * step) {
        vec4 next[AHEAD];
        UNROLLED(j, AHEAD) next[j] = load4_x(at + j * step, done + j < args.len ? width : 0);
        UNROLLED(j, AHEAD) {
            sum += next[j];
            store4_y(at + j * step, done + j < args.len ? width : 0, sum);
        }
    }
}
