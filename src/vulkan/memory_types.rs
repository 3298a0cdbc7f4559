//! Which of a device's memory types serves which purpose.

use ash::vk::{self, MemoryPropertyFlags as Flags};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Usage {
    /// Tensors.
    Device,
    /// Uploads, downloads and fault reports.
    Staging,
    /// Launch arguments: the host writes them once and every workgroup reads them.
    Arguments,
    /// Where an upload lands on the device, while earlier work may still be using its tensor.
    Landing,
    /// An application's buffer.
    Foreign,
}

/// The types among `allowed` that can serve, best first. With `is_unified`, all heaps are the host's memory.
pub fn candidates(
    table: &vk::PhysicalDeviceMemoryProperties,
    allowed: u32,
    usage: Usage,
    is_unified: bool,
) -> Vec<usize> {
    let mapped = Flags::HOST_VISIBLE | Flags::HOST_COHERENT;
    let (required, preferred, avoided) = match usage {
        // What such a device calls its own may be a small part.
        Usage::Device if is_unified => (Flags::empty(), Flags::DEVICE_LOCAL, Flags::empty()),
        Usage::Device | Usage::Landing | Usage::Foreign => (Flags::DEVICE_LOCAL, Flags::empty(), Flags::empty()),
        Usage::Staging => (mapped, Flags::HOST_CACHED, Flags::DEVICE_LOCAL),
        Usage::Arguments => (mapped, Flags::DEVICE_LOCAL, Flags::empty()),
    };
    let ordinary = Flags::DEVICE_LOCAL | mapped | Flags::HOST_CACHED;
    let types = table.memory_types_as_slice();
    let mut found: Vec<usize> = (0..types.len())
        .filter(|&at| allowed >> at & 1 == 1)
        .filter(|&at| types[at].property_flags.contains(required) && ordinary.contains(types[at].property_flags))
        .collect();
    found.sort_by_key(|&at| {
        let flags = types[at].property_flags;
        let heap = table.memory_heaps[types[at].heap_index as usize].size;
        (!flags.contains(preferred), flags.intersects(avoided), std::cmp::Reverse(heap))
    });
    if usage == Usage::Device && is_unified {
        let mut heaps = std::collections::HashSet::new();
        found.retain(|&at| heaps.insert(types[at].heap_index));
    } else if matches!(usage, Usage::Device | Usage::Landing) {
        // A small window that the host can see is better left to arguments than filled by the last tensor.
        found.truncate(1);
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAPPED: Flags = Flags::from_raw(Flags::HOST_VISIBLE.as_raw() | Flags::HOST_COHERENT.as_raw());

    fn table(types: &[(Flags, u64)]) -> vk::PhysicalDeviceMemoryProperties {
        let count = types.len() as u32;
        let mut table = vk::PhysicalDeviceMemoryProperties {
            memory_type_count: count,
            memory_heap_count: count,
            ..Default::default()
        };
        for (at, &(property_flags, size)) in types.iter().enumerate() {
            table.memory_types[at] = vk::MemoryType { property_flags, heap_index: at as u32 };
            table.memory_heaps[at].size = size;
        }
        table
    }

    #[test]
    fn staging_needs_no_cached_type() {
        let table = table(&[(Flags::DEVICE_LOCAL, 8 << 30), (MAPPED, 16 << 30)]);
        let first = [Usage::Device, Usage::Staging, Usage::Arguments].map(|usage| candidates(&table, !0, usage, false));
        assert_eq!(first, [[0], [1], [1]]);
    }

    #[test]
    fn weights_avoid_a_small_host_visible_heap() {
        let window = (Flags::DEVICE_LOCAL | MAPPED, 256 << 20);
        let table = table(&[window, (Flags::DEVICE_LOCAL, 8 << 30), (MAPPED | Flags::HOST_CACHED, 16 << 30)]);
        assert_eq!(candidates(&table, !0, Usage::Device, false), [1]);
        assert_eq!(candidates(&table, !0, Usage::Staging, false), [2, 0]);
        assert_eq!(candidates(&table, !0, Usage::Arguments, false), [0, 2]);
    }

    #[test]
    fn an_integrated_gpu_uses_every_heap_and_its_own_first() {
        let table = table(&[(MAPPED, 8 << 30), (Flags::DEVICE_LOCAL, 512 << 20)]);
        assert_eq!(candidates(&table, !0, Usage::Device, true), [1, 0]);
    }
}
