//! Every workload of docs/performance.md, on random data. Each one that is code checks its result once first.
//!
//! `NAME@baseline` is the same work without cooperative matrices, and `NAME@MODE` the same in that mode.
//! `NAME@unfused` has fusion off, and `NAME@by-hand` is an imported model written with tensor ops.
//! `NAME@one-core` is the same job on one CPU core, for a workload that PyTorch lacks.

#[cfg(feature = "audio")]
mod audio;
mod cases;
mod convolutions;
#[cfg(feature = "crypto")]
mod crypto;
#[cfg(feature = "llm")]
mod decoders;
#[cfg(feature = "image")]
mod image;
mod kernels;
#[cfg(feature = "linalg")]
mod linalg;
#[cfg(feature = "llm")]
mod llm;
mod models;
#[cfg(feature = "onnx")]
mod onnx;
mod products;
#[cfg(feature = "llm")]
mod random_gguf;
mod research;
#[cfg(feature = "rl")]
mod rl;
mod runtime;
#[cfg(feature = "sequence")]
mod sequence;
mod steps;
mod tensor;
mod workload;

use std::time::Duration;

use criterion::{Criterion, SamplingMode};
use vulkern::{Device, DeviceKind, DeviceOptions, Mode, Tier};

use workload::{Setup, Workload};

const FAMILIES: &[&[(&str, Setup)]] = &[
    kernels::WORKLOADS,
    products::WORKLOADS,
    steps::WORKLOADS,
    models::WORKLOADS,
    tensor::WORKLOADS,
    convolutions::WORKLOADS,
    runtime::WORKLOADS,
    research::WORKLOADS,
    #[cfg(feature = "linalg")]
    linalg::WORKLOADS,
    #[cfg(feature = "llm")]
    llm::WORKLOADS,
    #[cfg(feature = "llm")]
    decoders::WORKLOADS,
    #[cfg(feature = "crypto")]
    crypto::WORKLOADS,
    #[cfg(feature = "image")]
    image::WORKLOADS,
    #[cfg(feature = "audio")]
    audio::WORKLOADS,
    #[cfg(feature = "sequence")]
    sequence::WORKLOADS,
    #[cfg(feature = "rl")]
    rl::WORKLOADS,
];

fn main() -> vulkern::Result<()> {
    if let Some(path) = std::env::args().skip_while(|argument| argument != "--sweep").nth(1) {
        return cases::sweep(path.as_ref());
    }
    let info = Device::new()?.info().clone();
    println!("device: {} ({})", info.name, info.driver);
    let short = Duration::from_millis(300);
    let mut criterion =
        Criterion::default().sample_size(10).warm_up_time(short).measurement_time(3 * short).configure_from_args();
    let mut bench = |name: &str, setup: &dyn Fn(&Device) -> vulkern::Result<Workload>, options: DeviceOptions| {
        // Made on first use, so that a workload that is filtered out costs nothing.
        let mut made: Option<Workload> = None;
        criterion.benchmark_group(name).sampling_mode(SamplingMode::Flat).bench_function("time", |bencher| {
            let make = || setup(&Device::with_options(options.clone())?);
            let workload = made.get_or_insert_with(|| make().unwrap_or_else(|error| panic!("{name}: {error}")));
            bencher.iter_custom(|runs| workload(runs).unwrap_or_else(|error| panic!("{name}: {error}")));
        });
    };

    let all = DeviceOptions::default;
    for &(name, setup) in FAMILIES.iter().copied().flatten() {
        bench(name, &setup, all());
    }
    for (name, setup) in models::ON_A_GPU.iter().filter(|_| info.kind != DeviceKind::Software) {
        bench(name, setup, all());
    }
    #[cfg(feature = "onnx")]
    for (name, setup) in onnx::ON_A_GPU.iter().filter(|_| info.kind != DeviceKind::Software) {
        bench(name, setup, all());
    }
    for case in cases::named(info.kind) {
        bench(&case.name, &|device| case.workload(device), all());
    }
    for &(name, setup) in products::WORKLOADS.iter().filter(|(name, _)| *name != "matmul-f32") {
        if info.has(Tier::Bfloat16) {
            bench(&format!("{name}@{}", Tier::Baseline), &setup, all().disable(Tier::CooperativeMatrix));
        }
    }
    #[cfg(feature = "crypto")]
    for &(name, setup) in crypto::ON_ONE_CORE {
        bench(&format!("{name}@one-core"), &setup, all());
    }
    for (name, setup) in models::WORKLOADS.iter().chain(models::ON_A_GPU).filter(|_| info.kind != DeviceKind::Software)
    {
        bench(&format!("{name}@unfused"), setup, all().fusion(false));
    }
    bench("gpt-small@checked", &steps::gpt_small, all().mode(Mode::Checked));
    bench("gpt-small@audit", &steps::gpt_small, all().mode(Mode::Audit));
    criterion.final_summary();
    Ok(())
}
