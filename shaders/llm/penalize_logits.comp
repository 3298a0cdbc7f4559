// The repetition penalty (CTRL, arXiv:1909.05858), then the frequency and presence penalties. A lane owns one seen token.
void kernel(uint group, uint lane) {
    uint entry = group * WORKGROUP + lane, row = entry / args.entries;
    if (row >= args.rows) return;
    uint token = load_seen(2u * entry), count = load_seen(2u * entry + 1u);
    if (count == 0u || !check_index(token, args.vocabulary)) return;
    float logit = load_logits(row * args.vocabulary + token), repetition = load_penalties(3u * row);
    logit = logit > 0.0 ? logit / repetition : logit * repetition;
    store_logits(row * args.vocabulary + token, logit - float(count) * load_penalties(3u * row + 1u) - load_penalties(3u * row + 2u));
}
