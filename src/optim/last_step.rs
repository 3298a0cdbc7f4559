//! Which optimisers have just stepped, so that what follows their parameters can be left out with them.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::runtime::on_replay;
use crate::{AnyTensor, Device, Tensor};

/// Counts the steps of all optimisers: eager, captured and replayed.
static CLOCK: AtomicU64 = AtomicU64::new(0);

#[derive(Debug)]
pub struct LastStep {
    /// Not zero if it was left out. It depends on any fault that was the cause.
    pub skip: Tensor<u32>,
    /// The ids of its parameters.
    pub parameters: Mutex<HashSet<u64>>,
    time: AtomicU64,
}

#[derive(Default)]
struct Optimizers(Mutex<Vec<Weak<LastStep>>>);

pub fn now() -> u64 {
    CLOCK.load(Relaxed)
}

impl LastStep {
    pub fn new(skip: Tensor<u32>) -> Arc<Self> {
        let own = Arc::new(Self { skip, parameters: Mutex::default(), time: AtomicU64::new(0) });
        let optimizers = own.skip.device().attached::<Optimizers>();
        let mut all = optimizers.0.lock();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&own));
        own
    }

    /// Notes a step, and in a capture each replay of it.
    pub fn note(self: &Arc<Self>) {
        let tick = |own: &Self| own.time.store(CLOCK.fetch_add(1, Relaxed) + 1, Relaxed);
        tick(self);
        on_replay(|| {
            let own = self.clone();
            move |has_run| {
                if has_run {
                    tick(&own);
                }
                Ok(())
            }
        });
    }

    /// Those after `time`, of the optimisers that hold any of `parameters`.
    pub fn since(device: &Device, time: u64, parameters: &[AnyTensor]) -> Vec<Arc<Self>> {
        let mut all: Vec<_> = device.attached::<Optimizers>().0.lock().iter().filter_map(Weak::upgrade).collect();
        all.retain(|step| {
            let own = step.parameters.lock();
            step.time.load(Relaxed) > time
                && parameters.iter().filter_map(AnyTensor::leaf_id).any(|id| own.contains(&id))
        });
        all
    }
}
