//! The order of a loss scaler's calls. A captured call counts each time that it is replayed.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::runtime::{capture_id, on_replay};
use crate::{Error, Result};

const OP: &str = "LossScaler";

#[derive(Debug, Clone, Copy)]
pub enum Call {
    Unscale,
    /// With the optimiser's id.
    Step(u64),
    Update,
}

/// What has happened since the last update.
#[derive(Debug, Clone, Default)]
struct Round {
    tested: bool,
    stepped: Vec<u64>,
}

impl Round {
    fn after(mut self, calls: &[Call]) -> Result<Self> {
        let refuse = |reason| Err(Error::Gradient { op: OP, reason });
        for call in calls {
            match *call {
                Call::Unscale => self.tested = true,
                Call::Step(optimizer) if self.stepped.contains(&optimizer) => {
                    return refuse("this optimiser has stepped already: call `update` after each step");
                }
                Call::Step(optimizer) => {
                    self.tested = true;
                    self.stepped.push(optimizer);
                }
                Call::Update if self.tested => self = Self::default(),
                Call::Update => return refuse("`update` must follow `step` or `unscale`"),
            }
        }
        Ok(self)
    }
}

#[derive(Debug, Default)]
pub struct Protocol {
    round: Arc<Mutex<Round>>,
    /// The latest capture, and the calls in it.
    captured: Option<(u64, Arc<Mutex<Vec<Call>>>)>,
}

impl Protocol {
    /// Runs `body` if `call` is in order, and counts it if that succeeds.
    pub fn run<R>(&mut self, call: Call, body: impl FnOnce() -> Result<R>) -> Result<R> {
        let Some(capture) = capture_id() else {
            let next = self.round.lock().clone().after(&[call])?;
            return body().inspect(|_| *self.round.lock() = next);
        };
        let calls = self.calls_in(capture);
        // Another graph may do the unscaling.
        Round { tested: true, ..Round::default() }.after(&calls.lock())?.after(&[call])?;
        body().inspect(|_| calls.lock().push(call))
    }

    fn calls_in(&mut self, capture: u64) -> Arc<Mutex<Vec<Call>>> {
        self.captured.take_if(|(known, _)| *known != capture);
        let start = || {
            let calls = Arc::<Mutex<Vec<Call>>>::default();
            let round = self.round.clone();
            let replayed = calls.clone();
            on_replay(|| {
                move |has_run| {
                    let mut round = round.lock();
                    let next = round.clone().after(&replayed.lock())?;
                    if has_run {
                        *round = next;
                    }
                    Ok(())
                }
            });
            (capture, calls)
        };
        self.captured.get_or_insert_with(start).1.clone()
    }
}
