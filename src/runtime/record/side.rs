//! Copies on queues of their own, which pass the work that they do not depend on.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::runtime::memory::Block;
use crate::vulkan::{CommandBuffer, Gpu, Lane};
use crate::{Error, Result};

/// Into the start of `to`.
pub struct Copy {
    pub from: Arc<Block>,
    pub offset: u64,
    pub to: Arc<Block>,
    pub bytes: u64,
}

#[derive(Default)]
struct Side {
    submissions: u64,
    /// Each holds its blocks until it has finished.
    in_flight: VecDeque<(CommandBuffer, Vec<Copy>)>,
    spare: Option<CommandBuffer>,
}

pub struct SideLanes {
    gpu: Arc<Gpu>,
    sides: [Side; Lane::SIDE.len()],
}

impl SideLanes {
    pub fn new(gpu: &Arc<Gpu>) -> Self {
        Self { gpu: gpu.clone(), sides: Default::default() }
    }

    /// Copies once the main lane has reached `after`, and gives the serial of that on `lane`.
    pub fn submit(&mut self, lane: Lane, after: u64, copies: Vec<Copy>) -> Result<u64> {
        let side = &mut self.sides[lane as usize - 1];
        let mut commands = side.spare.take().map_or_else(|| CommandBuffer::new(&self.gpu, lane), Ok)?;
        commands.begin(false)?;
        copies.iter().for_each(|copy| commands.copy((&copy.from, copy.offset), (&copy.to, 0), copy.bytes));
        commands.end()?;
        let waits = [self.gpu.point(Lane::Main, after)];
        self.gpu.submit(lane, Some(&commands), side.submissions + 1, &waits, None).map_err(|error| {
            log::error!("a submission failed: {error}");
            Error::DeviceLost
        })?;
        side.submissions += 1;
        side.in_flight.push_back((commands, copies));
        Ok(side.submissions)
    }

    pub fn retire(&mut self) -> Result<()> {
        for (lane, side) in Lane::SIDE.into_iter().zip(&mut self.sides).filter(|(_, side)| !side.in_flight.is_empty()) {
            let unfinished = side.submissions.saturating_sub(self.gpu.completed(lane)?);
            while side.in_flight.len() as u64 > unfinished {
                side.spare = side.in_flight.pop_front().map(|(commands, _)| commands);
            }
        }
        Ok(())
    }

    pub fn wait_for_all(&self) -> Result<()> {
        let mut busy = Lane::SIDE.into_iter().zip(&self.sides).filter(|(_, side)| !side.in_flight.is_empty());
        busy.try_for_each(|(lane, side)| self.gpu.wait(lane, side.submissions))
    }
}
