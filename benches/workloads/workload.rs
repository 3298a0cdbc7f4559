//! What the workloads share: the two clocks, random inputs, and the check of a result.

use std::time::{Duration, Instant};

use vulkern::{Device, DeviceKind, Float, Result, Rng, Tensor};

/// Runs the work so many times, and gives the time that it took.
pub type Workload = Box<dyn FnMut(u64) -> Result<Duration>>;
pub type Setup = fn(&Device) -> Result<Workload>;

/// The full size, or the small one on a software device.
pub fn sized<T>(device: &Device, full: T, small: T) -> T {
    if device.info().kind == DeviceKind::Software { small } else { full }
}

pub fn random<T: Float>(device: &Device, seed: u64, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
    Rng::new(device, seed)?.normal(shape, 0.0, 1.0)
}

pub fn host<T: Float>(x: &Tensor<T>) -> Result<Vec<f64>> {
    Ok(x.detach().cast::<f32>()?.to_vec()?.into_iter().map(f64::from).collect())
}

/// The last index of `axis`, which the last workgroups write.
pub fn last<T: Float>(x: &Tensor<T>, axis: isize) -> Result<Tensor<T>> {
    x.slice(axis, -1.., 1)
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Compares by ‖got − expected‖ / ‖expected‖.
pub fn check(got: &[f64], expected: impl IntoIterator<Item = f64>, tolerance: f64) {
    let expected: Vec<f64> = expected.into_iter().collect();
    assert_eq!(got.len(), expected.len());
    let errors: Vec<f64> = got.iter().zip(&expected).map(|(got, expected)| got - expected).collect();
    let error = (dot(&errors, &errors) / dot(&expected, &expected)).sqrt();
    assert!(error <= tolerance, "wrong result: off by {error:e} of its norm");
}

/// Times `work` with device timestamps.
pub fn on_device<R>(device: &Device, work: impl Fn() -> Result<R> + 'static) -> Workload {
    on_device_after(device, || Ok(()), move |()| work())
}

/// As [`on_device`], with an untimed `prepare` before each run.
pub fn on_device_after<P, R>(
    device: &Device,
    prepare: impl Fn() -> Result<P> + 'static,
    work: impl Fn(P) -> Result<R> + 'static,
) -> Workload {
    print_profile(device, || work(prepare()?));
    let device = device.clone();
    let once = move || {
        let prepared = prepare()?;
        let ((), profile) = device.profile(|| {
            // Inputs must come from memory and not from the last run's cache, as in PyTorch's `do_bench`.
            Tensor::<u32>::full(&device, [sized(&device, 1 << 26, 1)], 0)?;
            work(prepared).map(drop)
        })?;
        Ok(profile.spans().iter().filter(|span| span.op != "full").map(|span| span.duration).sum::<Duration>())
    };
    Box::new(move |runs| (0..runs).map(|_| once()).sum())
}

/// Times `work` by the wall clock, up to the end of the last run on the device.
pub fn on_wall<R>(device: &Device, mut work: impl FnMut() -> Result<R> + 'static) -> Workload {
    print_profile(device, &mut work);
    let device = device.clone();
    Box::new(move |runs| {
        device.synchronize()?;
        let start = Instant::now();
        (0..runs).try_for_each(|_| work().map(drop))?;
        device.synchronize().map(|()| start.elapsed())
    })
}

/// As [`on_wall`], for a step that overlaps the one before it. Criterion asks for as few as one run of a long step, which
/// would time the start of a loop and not its pace.
pub fn in_a_loop<R>(device: &Device, work: impl FnMut() -> Result<R> + 'static) -> Workload {
    let (mut timed, least) = (on_wall(device, work), sized(device, 32, 1));
    Box::new(move |runs| Ok(timed(runs.max(least))?.mul_f64(runs as f64 / runs.max(least) as f64)))
}

/// With `VULKERN_BENCH_PROFILE` set, prints where the time of one run goes.
pub fn print_profile<R>(device: &Device, work: impl FnOnce() -> Result<R>) {
    if std::env::var_os("VULKERN_BENCH_PROFILE").is_some() {
        eprintln!("{}", device.profile(work).expect("the workload has run before").1);
    }
}
