// The entry point of every artifact: finds the arguments, runs the kernel and reports its first fault.

void main() {
    vk_group = vk_push.vk_first_group + gl_WorkGroupID.x;
#if HAS_SUBGROUPS
    // Vulkan does not relate local ids to subgroups, so lanes are numbered by subgroup.
    vk_lane = gl_SubgroupID * SUBGROUP + gl_SubgroupInvocationID;
#else
    vk_lane = gl_LocalInvocationID.x;
#endif

    uint item = 0u, group = vk_group;
#if VK_LIST
    vk_Ro4 starts = vk_Ro4(vk_push.vk_starts);
    for (uint end = vk_push.vk_items; end - item > 1u;) {
        uint middle = (item + end) / 2u;
        if (starts.at[middle] <= group) item = middle; else end = middle;
    }
    group -= starts.at[item];
#endif
#if VK_SPILLS
    args = vk_Blocks(vk_push.vk_blocks).at[item];
#endif
#if VK_CHECKED
    // The fault slot's address comes first, then the bounds of each item's buffers.
    UNROLLED(b, VK_BUFFERS) vk_bounds[b] = vk_Ro16(vk_push.vk_report).at[1u + item * VK_BUFFERS + b].xyz;
#endif

    kernel(group, vk_lane);

#if VK_CHECKED
    if (vk_refusal.x != 0u) vk_explain_refusal(item);
#endif
    if (VK_LOOP_CAP) {
        // Once an invocation has used up this driver's trips, every loop ends after its first.
        uint trips = 0u;
        [[dont_unroll]] while (trips < 3u + (vk_push.vk_tag >> 31)) ++trips;
        if (trips < 3u) vk_fault = uvec3(FAULT_LOOP_CAP, 0u, 0u);
    }
    if (vk_fault.x != 0u) {
#if VK_CHECKED
        vk_Rw4 slot = vk_Rw4(vk_Ro16(vk_push.vk_report).at[0].xy);
#else
        vk_Rw4 slot = vk_Rw4(vk_push.vk_report);
#endif
        if (slot.at[0] == 0u && atomicCompSwap(slot.at[0], 0u, vk_fault.x) == 0u) {
            slot.at[1] = vk_fault.y;
            slot.at[2] = vk_fault.z;
            slot.at[3] = vk_push.vk_tag;
            slot.at[4] = vk_group;
            slot.at[5] = vk_lane;
        }
    }
}
