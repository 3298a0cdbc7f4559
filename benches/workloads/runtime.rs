//! What the runtime itself costs. These have no peer.

use std::time::{Duration, Instant};

use vulkern::{Device, Result, Tensor};

use crate::workload::{Setup, Workload, random, sized};

pub const WORKLOADS: &[(&str, Setup)] = &[
    ("read-when-busy", read_when_busy),
    ("capture-10k", |device| capture(device, 10_000)),
    ("capture-100k", |device| capture(device, 100_000)),
];

/// Four finished numbers, while a second of unrelated work is queued.
fn read_when_busy(device: &Device) -> Result<Workload> {
    const QUEUED: usize = 8;
    let side = sized(device, 4096, 128);
    let x = random::<f32>(device, 1, [side, side])?.div((side as f32).sqrt())?;
    let start = x.matmul(&x).and_then(|_| device.synchronize()).map(|()| Instant::now())?;
    x.matmul(&x).and_then(|_| device.synchronize())?;
    let products = (1.0 / QUEUED as f64 / start.elapsed().as_secs_f64()).ceil() as usize;
    let busy = device.capture(|| (0..products).try_fold(x.clone(), |y, _| y.matmul(&x)))?;
    let (numbers, device) = (Tensor::from_slice(device, &[1, 2, 3, 4], [4])?.add(1)?, device.clone());
    device.synchronize()?;
    let once = move || {
        while device.backlog()? <= QUEUED {
            busy.replay()?;
        }
        let start = Instant::now();
        assert_eq!(numbers.to_vec()?, [2, 3, 4, 5]);
        Ok(start.elapsed())
    };
    Ok(Box::new(move |runs| (0..runs).map(|_| once()).sum()))
}

/// A capture of so many launches, of which three in four fuse.
fn capture(device: &Device, launches: usize) -> Result<Workload> {
    let (x, device) = (random::<f32>(device, 1, [8, 64])?, device.clone());
    let once = move || -> Result<Duration> {
        let layer = |y: Tensor<f32>, _| y.mul(0.5)?.add(&x)?.tanh()?.softmax(-1);
        let start = Instant::now();
        let graph = device.capture(|| (0..sized(&device, launches, launches / 100) / 4).try_fold(x.clone(), layer));
        graph.map(|_| start.elapsed())
    };
    Ok(Box::new(move |runs| (0..runs).map(|_| once()).sum()))
}
