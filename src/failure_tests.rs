//! A training step on a driver that fails. Each failure gives an error, leaks nothing and leaves no wrong result.

use crate::nn::{LayerNorm, Linear, Module};
use crate::optim::{AdamW, AdamWOptions, LossScaler, LossScalerOptions, clip_grad_norm};
use crate::vulkan::inject::{Failure, Injector};
use crate::{Device, DeviceOptions, Error, Graph, Mode, Result, Rng, StateDict, Tensor, bf16};

const ROWS: usize = 8;
const FOR_GOOD: usize = usize::MAX;

fn open() -> Result<Device> {
    // So little work that the step takes many submissions, and some of its grids several.
    let options = DeviceOptions::default().mode(Mode::Fast).verify_schedule(true).max_work(1 << 17);
    Device::with_options(options.cache_dir(None).self_test(false))
}

/// Parameters of two types, so that the optimiser needs several launches.
struct Training {
    table: Tensor<f32>,
    norm: LayerNorm<f32>,
    head: Linear<bf16>,
    ids: Tensor<i32>,
    optimizer: AdamW,
    scaler: LossScaler,
}

impl Training {
    fn new(device: &Device) -> Result<Self> {
        let rng = Rng::new(device, 1)?;
        let table = rng.normal([ROWS * 40, 16], 0.0, 1.0)?.requires_grad();
        let norm = LayerNorm::new(device, 16)?;
        let head = Linear::new(&rng, 16, ROWS)?;
        let parameters = [vec![(&table).into()], norm.parameters(), head.parameters()].concat();
        let optimizer = AdamW::new(parameters, AdamWOptions::default().lr(0.1))?;
        let scaler = LossScaler::new(device, LossScalerOptions::default().init_scale(4.0))?;
        Ok(Self { table, norm, head, ids: Tensor::zeros(device, [ROWS])?, optimizer, scaler })
    }

    fn feed(&self) -> Result<()> {
        self.ids.write(&[3, 1, 4, 1, 5, 2, 6, 5])
    }

    /// All of a step up to the optimiser's, which is the last.
    fn update(&mut self) -> Result<()> {
        let logits = self.head.forward(&self.norm.forward(&self.table.embedding(&self.ids)?)?.cast()?)?;
        let mut gradients = self.scaler.scale(&logits.cross_entropy(&self.ids)?)?.backward()?;
        self.scaler.unscale(&mut gradients)?;
        clip_grad_norm(&mut gradients, 100.0)?;
        self.scaler.step(&mut self.optimizer, &mut gradients)
    }

    fn step(&mut self) -> Result<()> {
        self.feed().and_then(|()| self.update())
    }

    fn replayed_step(&mut self) -> Result<Graph<()>> {
        let graph = self.ids.device().clone().capture(|| self.update())?;
        self.feed().and_then(|()| graph.replay()).map(|()| graph)
    }

    /// The weights and the optimiser's state.
    fn bytes(&self) -> Result<Vec<Vec<u8>>> {
        let weights: StateDict = [("table".into(), (&self.table).into())].into();
        let all = [weights, self.norm.state_dict(), self.head.state_dict(), self.optimizer.state_dict()];
        all.iter().flat_map(StateDict::values).map(|tensor| crate::io::bytes::read("bytes", tensor)).collect()
    }
}

type Step = fn(&mut Training) -> Result<()>;
const STEPS: [Step; 2] = [Training::step, |training| training.replayed_step().map(drop)];

/// The state before a step and after it, with no failure.
fn undisturbed(device: &Device) -> Result<[Vec<Vec<u8>>; 2]> {
    let mut training = Training::new(device)?;
    let states = [training.bytes()?, training.step().and_then(|()| training.bytes())?];
    assert_ne!(states[0], states[1]);
    Ok(states)
}

/// Calls `attempt` with 0, 1, 2 … until it says that no call of that number was there to fail.
fn for_each_call(at_least: usize, mut attempt: impl FnMut(usize) -> Result<bool>) -> Result<()> {
    let mut n = 0;
    while attempt(n)? {
        n += 1;
    }
    assert!(n >= at_least, "only {n} calls could fail");
    Ok(())
}

#[test]
fn after_any_allocation_fails_the_next_step_is_right() -> Result<()> {
    let injector = Injector::new();
    let device = open()?;
    let [before, after] = undisturbed(&device)?;
    // One failure alone may be overcome by emptying the cache.
    for (step, failures) in STEPS.into_iter().flat_map(|step| [(step, 1), (step, FOR_GOOD)]) {
        for_each_call(20, |n| {
            let mut training = Training::new(&device)?;
            device.empty_cache()?;
            let live = device.statistics().live_bytes;
            injector.fail(Failure::Allocation, n..n.saturating_add(failures));
            let result = step(&mut training);
            let failed = injector.heal();
            assert!(result.is_err() == failed || failures == 1, "allocation {n} gave {result:?}");
            if let Err(error) = result {
                assert!(matches!(error, Error::OutOfMemory { .. } | Error::Vulkan { .. }), "allocation {n}: {error}");
                assert!(training.bytes()? == before, "allocation {n} left half a step");
                step(&mut training)?;
            }
            assert!(training.bytes()? == after, "the step after allocation {n} is wrong");
            assert_eq!(device.statistics().live_bytes, live, "allocation {n} leaks");
            Ok(failed)
        })?;
    }
    drop(device);
    assert_eq!(injector.leaks(), []);
    Ok(())
}

#[test]
fn a_device_that_fails_to_open_or_to_start_leaks_nothing() -> Result<()> {
    let injector = Injector::new();
    for_each_call(10, |n| {
        injector.fail(Failure::Allocation, n..FOR_GOOD);
        let read = open().and_then(|device| Tensor::from_slice(&device, &[1, 2], [2])?.to_vec());
        let failed = injector.heal();
        assert_eq!(read.ok(), (!failed).then(|| vec![1, 2]), "allocation {n}");
        assert_eq!(injector.leaks(), [], "allocation {n}");
        Ok(failed)
    })
}

#[test]
fn after_any_pipeline_fails_the_next_step_is_right() -> Result<()> {
    let injector = Injector::new();
    let [before, after] = undisturbed(&open()?)?;
    for step in STEPS {
        let mut training = Training::new(&open()?)?;
        // Each attempt keeps one more pipeline, however many threads compile, and fails at the next.
        for_each_call(8, |n| {
            injector.fail([Failure::Module, Failure::Pipeline][n % 2], 1..FOR_GOOD);
            let result = step(&mut training);
            let failed = injector.heal();
            assert_eq!(result.is_err(), failed, "attempt {n} gave {result:?}");
            if let Err(error) = result {
                assert!(matches!(
                    error,
                    Error::Vulkan { call: "vkCreateShaderModule" | "vkCreateComputePipelines", .. }
                ));
                assert!(training.bytes()? == before, "attempt {n} left half a step");
            }
            Ok(failed)
        })?;
        assert!(training.bytes()? == after);
    }
    assert_eq!(injector.leaks(), []);
    Ok(())
}

/// Eager work, a graph that is replayed past the bound on submissions in flight, and a read. It needs one pipeline,
/// since each attempt needs a new device.
fn count_to_twenty(x: &Tensor<i32>) -> Result<Vec<i32>> {
    let graph = x.device().capture(|| x.copy_from(&x.add(1)?))?;
    x.copy_from(&x.add(2)?)?;
    (0..18).try_for_each(|_| graph.replay())?;
    x.to_vec()
}

#[test]
fn a_lost_device_gives_errors_from_then_on() -> Result<()> {
    let injector = Injector::new();
    // A driver need not report a loss twice.
    for failures in [1, FOR_GOOD] {
        for_each_call(40, |n| {
            let x = Tensor::from_slice(&open()?, &[0; 4], [4])?;
            injector.fail(Failure::Loss, n..n.saturating_add(failures));
            let result = count_to_twenty(&x);
            let device = x.device().clone();
            let lost = matches!(result, Err(Error::DeviceLost));
            if lost {
                let later = [x.to_vec().map(drop), x.add(1).map(drop), device.synchronize(), device.empty_cache()];
                assert!(later.iter().all(|result| matches!(result, Err(Error::DeviceLost))), "call {n}: {later:?}");
                drop((x, device));
                assert!(injector.heal());
            } else {
                assert!(!injector.heal(), "call {n} went unreported");
                assert_eq!(result?, [20; 4]);
                drop((x, device));
            }
            assert_eq!(injector.leaks(), [], "call {n}");
            Ok(lost)
        })?;
    }
    Ok(())
}

#[test]
fn work_that_the_driver_refuses_is_never_taken_for_done() -> Result<()> {
    let injector = Injector::new();
    for_each_call(20, |n| {
        let x = Tensor::from_slice(&open()?, &[0; 4], [4])?;
        injector.fail(Failure::Recording, n..n + 1);
        let result = count_to_twenty(&x);
        let failed = injector.heal();
        match result {
            Ok(counts) => assert!(!failed && counts == [20; 4], "call {n}"),
            Err(Error::DeviceLost) => assert!(matches!(x.to_vec(), Err(Error::DeviceLost)), "call {n}"),
            Err(error) => {
                assert!(matches!(error, Error::Vulkan { .. }), "call {n}: {error}");
                x.write(&[0; 4])?;
                assert_eq!(count_to_twenty(&x)?, [20; 4], "call {n}");
            }
        }
        drop(x);
        assert_eq!(injector.leaks(), [], "call {n}");
        Ok(failed)
    })
}
