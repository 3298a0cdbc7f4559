// What may happen to a score besides the mask: a soft cap, a bias, and dropout. All are found again in the backward pass.
#include "nn/attention_job.glsl"
#include "philox.glsl"

uvec2 dropout_seed;

void seed_dropout() {
    if (HAS_DRAW) dropout_seed = random_words(uvec4(load_draw(0u), load_draw(1u), load_draw(2u), load_draw(3u)), 0u).xy;
}

// The soft cap (Gemma 2, arXiv:2408.00118) makes a score cap · tanh(scale · product / cap). This is the tanh.
float squashed(float product) { return safe_tanh(product * (args.scale / args.soft_cap)); }

// The factor that the cap puts on a score's gradient.
float cap_slope(float product) {
    float t = squashed(product);
    return 1.0 - t * t;
}

// From a product, or with a cap from its tanh, to a score in units of log2.
float score_factor() { return (CAPPED ? args.soft_cap : args.scale) * LOG2E; }

// In units of log2. Only −∞ hides a key: any finite bias stays above INITIAL_MAX.
float bias_of(Pair at) {
    if (!HAS_BIAS || !exists(at)) return 0.0;
    float bias = load_bias(strided(at, args.bias_strides));
    return bias < -1e29 ? is_finite(bias) ? -1e29 : MASKED : min_or_nan(bias, is_finite(bias) ? 1e29 : bias) * LOG2E;
}

// MurmurHash3's finaliser. A block of Philox for each score would cost several times the attention itself.
uint scrambled(uint word) {
    word = (word ^ word >> 16) * 0x85ebca6bu;
    word = (word ^ word >> 13) * 0xc2b2ae35u;
    return word ^ word >> 16;
}

// Dropout's factor on a probability.
float dropout_factor(Pair at) {
    if (!HAS_DRAW) return 1.0;
    uint row = scrambled(query_index(at.head, at.query) ^ dropout_seed.x) + dropout_seed.y;
    float chance = float(scrambled(row + at.key * 0x9e3779b9u) >> 8) / 16777216.0;
    return chance < args.dropout ? 0.0 : 1.0 / (1.0 - args.dropout);
}
