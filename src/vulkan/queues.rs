//! Which of a device's queues vulkern takes.

use ash::vk::{self, QueueFlags as Flags};

/// A queue of a Vulkan device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct QueueId {
    /// The index of its family.
    pub family: u32,
    /// Its index in the family.
    pub index: u32,
}

/// An ordered line of submissions, with a timeline of its own. Only a device with further queues has any but `Main`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    Main,
    Upload,
    /// For values that are finished, so nothing in it ever waits.
    PromptRead,
    WaitingRead,
}

impl Lane {
    pub const SIDE: [Self; 3] = [Self::Upload, Self::PromptRead, Self::WaitingRead];
}

#[derive(Debug, Clone, PartialEq)]
pub struct QueuePlan {
    pub main: QueueId,
    /// For the side lanes, which share the last where there are too few.
    pub transfers: Vec<QueueId>,
}

impl QueuePlan {
    /// It leaves `taken` to another user, unless no other queue computes.
    pub fn choose(families: &[vk::QueueFamilyProperties], taken: Option<QueueId>) -> Option<Self> {
        let all = || {
            (0..)
                .zip(families)
                .flat_map(|(family, own)| (0..own.queue_count).map(move |index| QueueId { family, index }))
        };
        let of = |queue: &QueueId| &families[queue.family as usize];
        // A queue without graphics answers sooner, and does not hold up the desktop.
        let rank = |queue: &QueueId| {
            (
                Some(*queue) == taken,
                of(queue).timestamp_valid_bits == 0,
                of(queue).queue_flags.contains(Flags::GRAPHICS),
            )
        };
        let main = all().filter(|queue| of(queue).queue_flags.contains(Flags::COMPUTE)).min_by_key(rank)?;
        let engines = all().filter(|queue| of(queue).queue_flags & !Flags::SPARSE_BINDING == Flags::TRANSFER);
        let siblings = all().filter(|queue| queue.family == main.family && *queue != main);
        let transfers = engines.chain(siblings).filter(|queue| Some(*queue) != taken).take(Lane::SIDE.len()).collect();
        Some(Self { main, transfers })
    }

    pub fn all(&self) -> impl Iterator<Item = QueueId> + '_ {
        std::iter::once(self.main).chain(self.transfers.iter().copied())
    }

    /// What a new device needs for these queues and `taken`.
    pub fn create_infos(&self, taken: Option<QueueId>) -> Vec<vk::DeviceQueueCreateInfo<'static>> {
        static PRIORITIES: [f32; 5] = [1.0; 5];
        let mut queues: Vec<_> = self.all().chain(taken).collect();
        queues.sort_by_key(|queue| (queue.family, std::cmp::Reverse(queue.index)));
        queues.dedup_by_key(|queue| queue.family);
        let info = |last: &QueueId| {
            vk::DeviceQueueCreateInfo::default()
                .queue_family_index(last.family)
                .queue_priorities(&PRIORITIES[..=last.index as usize])
        };
        queues.iter().map(info).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(families: &[(Flags, u32)], taken: Option<QueueId>) -> Vec<(u32, u32)> {
        let family =
            |&(queue_flags, queue_count)| vk::QueueFamilyProperties { queue_flags, queue_count, ..Default::default() };
        let plan = QueuePlan::choose(&families.iter().map(family).collect::<Vec<_>>(), taken).unwrap();
        plan.all().map(|queue| (queue.family, queue.index)).collect()
    }

    #[test]
    fn copy_engines_come_first_and_a_taken_queue_last() {
        let compute = Flags::COMPUTE | Flags::TRANSFER;
        let graphics = compute | Flags::GRAPHICS;
        let video = Flags::TRANSFER | Flags::VIDEO_DECODE_KHR;
        let families = [(graphics, 16), (Flags::TRANSFER | Flags::SPARSE_BINDING, 2), (compute, 8), (video, 1)];
        assert_eq!(plan(&families, None), [(2, 0), (1, 0), (1, 1), (2, 1)]);
        let first = Some(QueueId { family: 0, index: 0 });
        assert_eq!(plan(&[(graphics, 2)], first), [(0, 1)]);
        assert_eq!(plan(&[(graphics, 1)], first), [(0, 0)]);
    }
}
