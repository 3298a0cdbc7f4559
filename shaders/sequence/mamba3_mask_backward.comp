#include "sequence/mamba3_column.glsl"

void kernel(uint group, uint lane) {
    uint item = group * WORKGROUP + lane;
    if (item >= args.batch * args.heads * args.chunks * args.lines) return;
    Column c = column_of(item);
    float before = 0.0, since = 0.0, down = 0.0, dlater = 0.0;
    for (uint begin = 0u; begin < args.lines; begin += RUN) {
        float steps[RUN];
        vec2 operands[RUN];
        UNROLLED(j, RUN) {
            uint at = c.top + (begin + j) * args.lines;
            steps[j] = decay_step(c, begin + j);
            operands[j] = is_reached(c, begin + j) ? vec2(load_scores(at), load_dweights(at)) : vec2(0.0);
        }
        UNROLLED(j, RUN) {
            uint line = begin + j, at = c.top + line * args.lines;
            bool later = is_later(c, line);
            if (later) since += steps[j]; else before += steps[j];
            float decay = exp(since), term = operands[j].x * operands[j].y;
            if (later) dlater += term * decay; else down += term;
            vec2 weighed = operands[j] * (later ? c.later * decay : c.own);
            if (line < args.lines) {
                store_weights(at, weighed.x + (line == c.line ? c.skip : 0.0));
                store_dscores(at, weighed.y);
            }
        }
    }
    float onward = load_dshare(item) * exp(since);
    store_dfactors(2u * item, down);
    store_dfactors(2u * item + 1u, dlater + onward);
    store_dskip(item, load_dweights(c.top + c.line * args.lines));

    // A token's decay lies between this line and all from that token on, or between the chunk's start and this line.
    float crossing = onward * c.later, reaching = load_dreach(item) * exp(before);
    uint spans = item / args.lines * (args.lines / args.rank) * args.lines + c.line;
    for (uint done = 0u; done < args.lines; done += RUN) {
        float terms[RUN];
        UNROLLED(j, RUN) {
            uint line = args.lines - 1u - done - j, at = c.top + line * args.lines;
            terms[j] = line < args.lines && is_later(c, line) ? load_dweights(at) * load_weights(at) : 0.0;
        }
        UNROLLED(j, RUN) {
            uint line = args.lines - 1u - done - j;
            crossing += terms[j];
            if (line < args.lines && line % args.rank == 0u) {
                store_spans(spans + line / args.rank * args.lines, is_later(c, line) ? crossing : reaching);
            }
        }
    }
}
