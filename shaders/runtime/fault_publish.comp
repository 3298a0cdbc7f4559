// A report takes six words of a slot. The last word counts the replays, since a command buffer cannot know its turn.

void kernel(uint group, uint lane) {
    if (lane >= args.count) return;
    uvec4 head = load16_slots(SLOT * lane), tail = load16_slots(SLOT * lane + 4u);
    uint place = SLOT * (tail.w % TURNS * args.count + lane);
    store16_published(place, head);
    store16_published(place + 4u, tail);
    store16_slots(SLOT * lane, uvec4(0u));
    store16_slots(SLOT * lane + 4u, uvec4(0u, 0u, 0u, tail.w + 1u));
}
