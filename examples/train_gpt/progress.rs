//! How far the training has come.

use std::collections::VecDeque;
use std::error::Error;
use std::ops::Range;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use vulkern::{PendingRead, Tensor};

/// A bar on a terminal, and ten lines in a log.
pub struct Progress {
    pub bar: ProgressBar,
    /// A resumed run starts past 0.
    steps: Range<u64>,
    tokens_a_step: usize,
    start: Instant,
    asked: Instant,
    /// Losses on their way, each with its step.
    reads: VecDeque<(u64, PendingRead<f32>)>,
}

impl Progress {
    pub fn new(steps: Range<u64>, tokens_a_step: usize) -> Result<Self, Box<dyn Error>> {
        let bar = ProgressBar::new(steps.end).with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} {msg}")?);
        Ok(Self { bar, steps, tokens_a_step, start: Instant::now(), asked: Instant::now(), reads: VecDeque::new() })
    }

    /// Asks for the loss now and then, and shows those that have come. It waits only after the last step.
    pub fn follow(&mut self, done: u64, loss: &Tensor<f32>) -> vulkern::Result<()> {
        let is_last = done == self.steps.end;
        let due = match self.bar.is_hidden() {
            true => done.is_multiple_of(self.steps.end.div_ceil(10)),
            false => self.asked.elapsed() > Duration::from_millis(200),
        };
        if due || is_last {
            self.reads.push_back((done, loss.start_read()?));
            self.asked = Instant::now();
        }
        while self.reads.front().is_some_and(|(_, read)| is_last || read.is_ready()) {
            let Some((step, read)) = self.reads.pop_front() else { break };
            self.show(step, read.wait()?[0]);
        }
        Ok(())
    }

    fn show(&self, done: u64, loss: f32) {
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
    }
}
