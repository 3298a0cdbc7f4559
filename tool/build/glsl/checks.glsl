// What the accessors of a checked artifact test, and how any artifact notes a fault.
// abi.rs defines the kinds of fault and the bits of a shadow word.

uint vk_group, vk_lane;

// An invocation's first fault: kind and buffer, index, length. `main` reports it, so each check stays small.
uvec3 vk_fault = uvec3(0u);

// Without a branch, so that the accesses around it still overlap.
void vk_raise_if(bool bad, uint kind, uint which, uint index, uint size) {
    vk_fault = mix(vk_fault, uvec3(kind | which << 8, index, size), bvec3(all(bvec2(bad, vk_fault.x == 0u))));
}

void raise_fault(uint kind, uint which, uint index, uint size) { vk_raise_if(true, kind, which, index, size); }

// Tests an index that came from a tensor, in every mode.
bool check_index(uint index, uint size) {
    if (index >= size) raise_fault(FAULT_UNSIGNED_INDEX, 0u, index, size);
    return index < size;
}

bool check_index(int index, uint size) {
    if (uint(index) >= size) raise_fault(FAULT_SIGNED_INDEX, 0u, uint(index), size);
    return uint(index) < size;
}

#if VK_CHECKED

#define VK_READ_ONLY 0u
#define VK_ALIASED 1u
#define VK_INVOCATION 2u
#define VK_WORKGROUP 3u
#define VK_SHARED 4u

// The shadow's address and the length of each buffer.
uvec3 vk_bounds[VK_BUFFERS];

// Ids start at WORKGROUP, leaving 0 for nobody and 1 for several workgroups.
uint vk_group_id() { return (vk_group % (SHADOW_ID / WORKGROUP - 1u) + 1u) * WORKGROUP; }
bool vk_foreign(uint word) { return (word & SHADOW_ID) != 0u && (word & SHADOW_ID) - vk_group_id() >= WORKGROUP; }

// Reads of memory that the dispatch may write leave a mark, so that a race shows whichever access comes first.
void vk_audit_read(uint which, uint contract, uint i) {
    vk_Rw4 shadow = vk_Rw4(vk_bounds[which].xy);
    uint word;
    if (contract == VK_READ_ONLY || contract == VK_SHARED) {
        word = shadow.at[i];
    } else {
        word = atomicCompSwap(shadow.at[i], SHADOW_SETTLED, SHADOW_SETTLED | vk_group_id());
        if ((word & SHADOW_WRITER) == 0u && vk_foreign(word)) word = atomicCompSwap(shadow.at[i], word, SHADOW_SETTLED | 1u);
        if ((word & SHADOW_WRITER) != 0u && vk_foreign(word)) raise_fault(FAULT_RACE, which, i, vk_bounds[which].z);
    }
    if (word == 0u) raise_fault(FAULT_UNWRITTEN_READ, which, i, vk_bounds[which].z);
}

void vk_audit_write(uint which, uint contract, uint i) {
    uint own = SHADOW_WRITER | (vk_group_id() + (contract == VK_INVOCATION ? vk_lane : 0u));
    uint word = atomicExchange(vk_Rw4(vk_bounds[which].xy).at[i], own);
    bool written = (word & SHADOW_WRITER) != 0u;
    if (written ? word != own : vk_foreign(word)) {
        raise_fault(written ? FAULT_SECOND_WRITER : FAULT_RACE, which, i, vk_bounds[which].z);
    }
}

// A shared buffer has many writers, so Audit only tests that its element has a value.
void vk_audit(bool writes, uint which, uint contract, uint i) {
    if (writes && contract != VK_SHARED) vk_audit_write(which, contract, i); else vk_audit_read(which, contract, i);
}

bool vk_fits(uint i, uint count, uint size) { return i < size - min(size, count - 1u); }

// An invocation's last refused access: kind, buffer and count, then the index. Tests stand in the inner loops of
// products, so they note no more than this, and `vk_explain_refusal` does the rest.
uvec2 vk_refusal = uvec2(0u);

// Whether an access to `count` elements from `i` is `wanted` and may go ahead. `base` is the buffer's address in
// elements, since several elements are aligned as one.
bool vk_allows(bool wanted, uint kind, uint which, uint contract, uint base, uint i, uint count) {
    bool aligned = i % count == 0u, inside = i < (base % count == 0u ? vk_bounds[which].z / count * count : 0u);
    bool good = aligned && inside, bad = !good;
    vk_refusal = mix(vk_refusal, uvec2(kind | which << 8 | count << 16, i), bvec2(wanted && bad));
    if (VK_AUDIT && wanted && good) {
        if (count == 1u) vk_audit(kind == FAULT_WRITE, which, contract, i);
        else [[dont_unroll]] for (uint k = 0u; k < count; ++k) vk_audit(kind == FAULT_WRITE, which, contract, i + k);
    }
    return wanted && good;
}

// A refusal is reported before any other fault, which may be a result of it.
void vk_explain_refusal(uint item) {
    uint which = vk_refusal.x >> 8 & 0xffu, count = vk_refusal.x >> 16, i = vk_refusal.y;
    uint size = vk_Ro16(vk_push.vk_report).at[1u + item * VK_BUFFERS + which].z;
    bool misaligned = i % count != 0u || vk_fits(i, count, size);
    vk_fault = uvec3(misaligned ? FAULT_MISALIGNED | which << 8 : vk_refusal.x & 0xffffu, misaligned ? i : max(i, size), size);
}

// An element past its block, or a block whose index would wrap, lands past every buffer.
uint vk_in_block(uint which, uint block, uint i, uint size) {
    return i < size && block <= vk_bounds[which].z / size ? block * size + i : 0xffffffffu;
}

#else

#define vk_in_block(which, block, i, size) ((block) * (size) + (i))

#endif
