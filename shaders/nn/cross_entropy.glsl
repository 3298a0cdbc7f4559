// What a row's target gives each class: the target's share, and with smoothing an even share of the rest.

float weight_of(uint target) { return HAS_WEIGHTS ? load_weights(target) : 1.0; }

// Weights are read one by one, since their number need not be a multiple of four when the rows' width is.
vec4 smoothed_shares(uint column) {
    vec4 shares = vec4(args.smoothing / float(args.classes));
    if (HAS_WEIGHTS) UNROLLED(c, 4u) shares[c] *= load_weights(min(column + c, args.classes - 1u));
    return shares;
}
