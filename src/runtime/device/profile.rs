//! The time that each kernel takes on the device, from timestamp queries.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::handle::Device;
use crate::runtime::launch::capture;
use crate::runtime::record::Tick;
use crate::{Error, Result};

/// Stands for the kernel of what the host has done.
const HOST: &str = "host";

/// What the host has done for each op, while a profile runs.
#[derive(Default)]
struct HostSpans(Mutex<Vec<(&'static str, Instant, Instant)>>);

/// One dispatch or transfer, or an exchange between ranks.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    /// The op that launched it.
    pub op: &'static str,
    /// The kernel's name in its schema, `transfer`, or `host` for what ran beside the device.
    pub kernel: &'static str,
    /// When it began, from the start of the first span.
    pub start: Duration,
    /// How long it took.
    pub duration: Duration,
}

/// What the device did during [`Device::profile`]. It prints as a table, the most costly kernel first.
///
/// ```
/// use vulkern::{Device, Tensor};
///
/// let device = Device::new()?;
/// let x = Tensor::<f32>::ones(&device, [64, 64])?;
/// let (_, profile) = device.profile(|| x.matmul(&x))?;
/// println!("{profile}");
/// assert!(profile.spans().iter().any(|span| span.op == "matmul"));
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Profile {
    device: String,
    spans: Vec<Span>,
}

impl Device {
    /// Runs `body`, waits, and times all that any thread gave the device meanwhile, replays included.
    ///
    /// Each kernel runs alone while it is timed, so the total is more than the work takes otherwise.
    ///
    /// # Errors
    /// Whatever `body` returns, and [`Error::Unsupported`] without timestamps or while another profile runs.
    pub fn profile<R>(&self, body: impl FnOnce() -> Result<R>) -> Result<(R, Profile)> {
        /// Ends the profile on an error or a panic too.
        struct Running<'a>(&'a Device);
        impl Drop for Running<'_> {
            fn drop(&mut self) {
                let mut stream = self.0.stream();
                let _ = stream.finish();
                stream.recorder.profiling = false;
                stream.recorder.first_timed = None;
                stream.timings.clear();
                self.0.attached::<HostSpans>().0.lock().clear();
            }
        }

        capture::refuse("profile", "a capture runs nothing: profile its replay")?;
        let unsupported = |reason: &str| Error::Unsupported { op: "profile", reason: reason.into() };
        let (period, mask) = self.capabilities().clock.ok_or_else(|| unsupported("the device has no timestamps"))?;
        {
            let mut stream = self.stream();
            // The first timed batch then starts as it is submitted, which ties the host's clock to the device's.
            stream.finish()?;
            if std::mem::replace(&mut stream.recorder.profiling, true) {
                return Err(unsupported("another profile is running on this device"));
            }
        }
        let _running = Running(self);
        let output = body()?;
        let (timings, origin) = {
            let mut stream = self.stream();
            stream.finish()?;
            (std::mem::take(&mut stream.timings), stream.recorder.first_timed)
        };
        self.stream().ledger.report_own()?;
        let mut ticks = Vec::new();
        for timing in timings {
            ticks.extend(timing.read()?);
        }

        let between =
            |from: u64, to: u64| Duration::from_nanos(((to.wrapping_sub(from) & mask) as f64 * period) as u64);
        let span = |&Tick { names: (op, kernel), start, end }: &Tick| Span {
            op,
            kernel,
            start: between(ticks[0].start, start),
            duration: between(start, end),
        };
        let of_host = |&(op, start, end): &(_, Instant, Instant)| Span {
            op,
            kernel: HOST,
            start: start.saturating_duration_since(origin.unwrap_or(start)),
            duration: end - start,
        };
        let mut spans: Vec<_> =
            ticks.iter().map(span).chain(self.attached::<HostSpans>().0.lock().iter().map(of_host)).collect();
        spans.sort_by_key(|span| span.start);
        Ok((output, Profile { device: self.info().name.clone(), spans }))
    }

    /// Runs `body`, which a profile shows beside the device's work.
    #[cfg(feature = "mpi")]
    pub(crate) fn on_host<R>(&self, op: &'static str, body: impl FnOnce() -> R) -> R {
        let start = Instant::now();
        let result = body();
        if self.stream().recorder.profiling {
            self.attached::<HostSpans>().0.lock().push((op, start, Instant::now()));
        }
        result
    }
}

impl Profile {
    /// Every dispatch and transfer, in order.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    fn on_device(&self) -> impl Iterator<Item = &Span> {
        self.spans.iter().filter(|span| span.kernel != HOST)
    }

    /// The sum of the durations on the device.
    pub fn total(&self) -> Duration {
        self.on_device().map(|span| span.duration).sum()
    }

    /// The spans as JSON in the Trace Event Format, which <https://ui.perfetto.dev> opens.
    pub fn to_trace(&self) -> String {
        use serde_json::json;
        let title = json!({ "ph": "M", "name": "process_name", "pid": 1, "tid": 1, "args": { "name": self.device } });
        let events = self.spans.iter().map(|span| {
            let (start, duration) = (microseconds(span.start), microseconds(span.duration));
            let track = if span.kernel == HOST { 2 } else { 1 };
            json!({ "ph": "X", "name": span.op, "cat": span.kernel, "ts": start, "dur": duration, "pid": 1, "tid": track })
        });
        json!({ "traceEvents": std::iter::once(title).chain(events).collect::<Vec<_>>() }).to_string()
    }
}

fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows: BTreeMap<_, (u32, Duration)> = BTreeMap::new();
        for span in self.on_device() {
            let (calls, time) = rows.entry((span.op, span.kernel)).or_default();
            (*calls, *time) = (*calls + 1, *time + span.duration);
        }
        let mut rows: Vec<_> = rows.into_iter().collect();
        rows.sort_by_key(|&(_, (_, time))| std::cmp::Reverse(time));
        let total = microseconds(self.total());
        writeln!(
            f,
            "{:<30} {:<24} {:>6} {:>12} {:>10} {:>6}",
            "op", "kernel", "calls", "total µs", "mean µs", "share"
        )?;
        for ((op, kernel), (calls, time)) in rows {
            let time = microseconds(time);
            let mean = time / f64::from(calls);
            let share = 100.0 * time / total.max(f64::MIN_POSITIVE);
            writeln!(f, "{op:<30} {kernel:<24} {calls:>6} {time:>12.1} {mean:>10.1} {share:>5.1}%")?;
        }
        write!(f, "{:<55} {:>6} {total:>12.1}", "all", self.on_device().count())
    }
}
