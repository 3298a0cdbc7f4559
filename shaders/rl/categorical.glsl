// A lane takes one row of logits. Minus infinity rules an action out.
#include "math.glsl"

struct Softmax {
    float greatest, total, log_total, entropy;
};

// x·weight, where a weight of zero gives zero even for an infinite x.
float weighed(float x, float weight) { return weight == 0.0 ? 0.0 : weight * x; }

Softmax softmax_of(uint start) {
    float greatest = LOWEST, total = 0.0, moment = 0.0;
    for (uint i = 0u; i < args.choices; ++i) greatest = max_or_nan(greatest, load_logits(start + i));
    for (uint i = 0u; i < args.choices; ++i) {
        float x = load_logits(start + i) - greatest;
        total += exp(x);
        moment += weighed(x, exp(x));
    }
    return Softmax(greatest, total, safe_log(total), safe_log(total) - moment / total);
}
