//! A plain second opinion on every schedule. Neither lavapipe nor the validation layer shows a missing barrier.

use super::hazards::Touch;
use crate::{Error, Result};

/// Is told of each command and each barrier as it is recorded, and compares every pair.
#[derive(Default)]
pub struct Checker {
    since_barrier: Vec<(&'static str, Touch)>,
}

impl Checker {
    pub fn command(&mut self, name: &'static str, touches: &[Touch]) -> Result<()> {
        for (earlier, old) in &self.since_barrier {
            for new in touches {
                let overlap = old.addresses.start < new.addresses.end && new.addresses.start < old.addresses.end;
                if overlap && (old.writes || new.writes) {
                    return Err(Error::Schedule { earlier, later: name });
                }
            }
        }
        self.since_barrier.extend(touches.iter().map(|touch| (name, touch.clone())));
        Ok(())
    }

    pub fn barrier(&mut self) {
        self.since_barrier.clear();
    }
}

#[cfg(test)]
pub mod tests {
    use std::cell::Cell;

    use crate::{Device, DeviceOptions, Error, Mode, Result, Tensor};

    thread_local! {
        /// Makes this thread's recorder leave out the barriers that hazards call for.
        pub static DROP_BARRIERS: Cell<bool> = const { Cell::new(false) };
    }

    #[test]
    fn a_barrier_dropped_on_purpose_is_caught() -> Result<()> {
        let device =
            Device::with_options(DeviceOptions::default().mode(Mode::Fast).verify_schedule(true).fusion(false))?;
        let x = Tensor::<f32>::ones(&device, [8])?;
        let chain = || x.exp()?.sum(..);
        device.synchronize()?;

        DROP_BARRIERS.set(true);
        let eager = chain();
        let captured = device.capture(chain);
        DROP_BARRIERS.set(false);
        assert!(matches!(eager, Err(Error::Schedule { earlier: "exp", later: "sum" })));
        assert!(matches!(captured, Err(Error::Schedule { earlier: "exp", later: "sum" })));
        assert!((chain()?.item()? - 8.0 * 1f32.exp()).abs() < 1e-4);
        Ok(())
    }
}
