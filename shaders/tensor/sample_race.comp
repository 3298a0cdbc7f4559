#include "math.glsl"
#include "philox.glsl"

void kernel(uint group, uint lane) {
    uint quad = group * WORKGROUP + lane;
    int count = int(args.count - 4u * quad);
    vec4 scores = load4_weights(4u * quad, count);
    // In (0, 1), and finest near 0, where the winners come from.
    vec4 u = min((vec4(random_words(load4_draw(0u, 4), quad)) + 0.5) / 4294967296.0, 0.99999994);
    UNROLLED(c, 4u) scores[c] = scores[c] > 0.0 ? log(scores[c]) - log(-log1p(-u[c])) : LOWEST;
    store4_scores(4u * quad, count, scores);
}
