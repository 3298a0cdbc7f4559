// A parameter at the precision of its master copy, where it has one.
#include "optim/gradient.glsl"

bool is_skipped() { return load_skip(0u) != 0u; }

vec4 weight_at(uint i, int count) {
    vec4 weight = load4_parameter(i, count);
    if (!HAS_MASTER) return weight;
    // A master that no longer rounds to its weight is out of date: the first step, or a weight that was loaded.
    vec4 master = load4_master(i, count);
    return mix(weight, master, equal(T_unpack(T_pack(master)), weight));
}

void set_weight(uint i, int count, vec4 weight) {
    store4_parameter(i, count, weight);
    if (HAS_MASTER) store4_master(i, count, weight);
}
