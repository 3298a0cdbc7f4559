//! How far the training has come.

use std::error::Error;
use std::ops::Range;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use vulkern::Tensor;

/// A bar on a terminal, and ten lines in a log.
pub struct Progress {
    pub bar: ProgressBar,
    /// A resumed run starts past 0.
    steps: Range<u64>,
    tokens_a_step: usize,
    start: Instant,
    shown: Instant,
}

impl Progress {
    pub fn new(steps: Range<u64>, tokens_a_step: usize) -> Result<Self, Box<dyn Error>> {
        let bar = ProgressBar::new(steps.end).with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} {msg}")?);
        Ok(Self { bar, steps, tokens_a_step, start: Instant::now(), shown: Instant::now() })
    }

    /// Reading the loss waits for the device, so it happens only now and then.
    pub fn show(&mut self, done: u64, loss: &Tensor<f32>) -> vulkern::Result<()> {
        let due = match self.bar.is_hidden() {
            true => done.is_multiple_of(self.steps.end.div_ceil(10)),
            false => self.shown.elapsed() > Duration::from_millis(200),
        };
        if !due && done < self.steps.end {
            return Ok(());
        }
        let loss = loss.item()?;
        let seconds = self.start.elapsed().as_secs_f64() / (done - self.steps.start) as f64;
        let message = format!(
            "loss {loss:.3}, {:.0} tokens/s, {:.2} ms/step",
            self.tokens_a_step as f64 / seconds,
            1e3 * seconds
        );
        if self.bar.is_hidden() {
            eprintln!("{done}/{} {message}", self.steps.end);
        }
        self.bar.set_position(done);
        self.bar.set_message(message);
        if done == self.steps.end {
            self.bar.finish();
        }
        self.shown = Instant::now();
        Ok(())
    }
}
