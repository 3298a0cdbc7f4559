// One workgroup an image. Every lane settles the next word of boxes for itself, and then drops what those cover among
// its own later boxes.

const uint HELD = CHUNK / WORKGROUP, WORDS = CHUNK / 32u;

shared uint gone[WORDS], keeps[WORDS], before[WORDS], within_word[CHUNK];

void kernel(uint image, uint lane) {
    uint words = ceil_div(args.len, 32u), masks = image * words * args.len;
    uint flags = image * ceil_div(args.count, 32u) + args.start / 32u, total = uint(load_totals(image));
    if (lane < words) gone[lane] = load_dropped(flags + lane) | (lane < args.len / 32u ? 0u : ~0u << args.len % 32u);
    uint next[HELD];
    UNROLLED(k, HELD) {
        uint own = k * WORKGROUP + lane;
        within_word[own] = own < args.len ? load_covered(masks + own / 32u * args.len + own) : 0u;
        next[k] = own < args.len ? load_covered(masks + own) : 0u;
    }
    for (uint word = 0u; word < words; ++word) {
        // The next word's masks are loaded first, so that they arrive while this one is settled.
        uint now[HELD];
        UNROLLED(k, HELD) {
            uint own = k * WORKGROUP + lane;
            now[k] = next[k];
            next[k] = own < args.len && own / 32u > word + 1u ? load_covered(masks + (word + 1u) * args.len + own) : 0u;
        }
        barrier();
        uint keep = ~gone[word];
        UNROLLED(i, 32u) if ((within_word[32u * word + i] & keep) != 0u) keep &= ~(1u << i);
        UNROLLED(k, HELD) {
            uint own = k * WORKGROUP + lane;
            if (own / 32u > word && (now[k] & keep) != 0u) atomicOr(gone[own / 32u], 1u << own % 32u);
        }
        if (lane == 0u) {
            keeps[word] = keep;
            before[word] = total;
        }
        total += uint(bitCount(keep));
    }
    barrier();

    for (uint own = lane; own < args.len; own += WORKGROUP) {
        uint keep = keeps[own / 32u], bit = 1u << own % 32u, place = before[own / 32u] + uint(bitCount(keep & (bit - 1u)));
        if ((keep & bit) != 0u) store_kept(image * args.count + place, load_order(image * args.count + args.start + own));
    }
    if (lane < words) store_dropped(flags + lane, ~keeps[lane]);
    if (lane == 0u) store_totals(image, int(total));
}
