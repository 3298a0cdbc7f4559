//! Trains on the gradients that tool/reference/optim.py has given to torch.optim.

use vulkern::optim::{LossScaler, LossScalerOptions, Optimizer, Options};
use vulkern::{Device, Float, Result, StateDict, Tensor, bf16, f16};

use crate::common::{both_modes, on};
use crate::reference::{Reference, assert_close, bits, values};

pub const STEPS: usize = 20;
const SELDOM: usize = 2;
const OVERFLOWS: [usize; 3] = [0, 7, 8];

/// Parameters whose gradients are the fixture's.
pub struct Problem<T: Float> {
    pub reference: Reference,
    pub weights: Vec<Tensor<T>>,
    pub gradients: Vec<Tensor<T>>,
}

impl<T: Float> Problem<T> {
    pub fn new(device: &Device) -> Result<Self> {
        let reference = Reference::open("optim");
        let start = |at| reference.tensor::<T>(device, &format!("start/{at}"));
        let weights = (0..6).map(|at| start(at).map(Tensor::requires_grad)).collect::<Result<_>>()?;
        Ok(Self { weights, gradients: (0..6).map(start).collect::<Result<_>>()?, reference })
    }

    pub fn feed(&self, step: usize) -> Result<()> {
        self.gradients.iter().enumerate().try_for_each(|(at, gradient)| {
            let all = self.reference.floats(&format!("gradients/{at}"));
            let own = &all[step * gradient.numel()..][..gradient.numel()];
            gradient.copy_from(&Tensor::from_slice(gradient.device(), own, gradient.shape())?.cast()?)
        })
    }

    fn loss(&self, step: usize) -> Result<Tensor<f32>> {
        let zero = Tensor::zeros(self.weights[0].device(), [])?;
        let mut used = (0..6).filter(|&at| at != SELDOM || step % 2 == 1);
        used.try_fold(zero, |sum: Tensor<f32>, at| {
            sum.add(self.weights[at].mul(&self.gradients[at])?.cast::<f32>()?.sum(..)?)
        })
    }
}

/// Trains as the fixture's `case` did, compares how far the parameters have moved, and gives all the state.
fn train<T: Float, O: Options + Copy>(
    device: &Device,
    (case, groups, tolerance): (&str, [O; 2], f64),
    scaled: bool,
    replayed: bool,
) -> Result<StateDict> {
    let (problem, case) = (Problem::<T>::new(device)?, if scaled { format!("{case}_scaled") } else { case.into() });
    let Problem { reference, weights, .. } = &problem;
    let mut optimizer = Optimizer::new(&weights[..3], groups[0])?;
    optimizer.add_group(&weights[3..], groups[1])?;
    let mut scaler = LossScaler::new(device, LossScalerOptions::default().init_scale(64.0).growth_interval(3))?;
    let (mut state, scale, gain) = (optimizer.state_dict(), &scaler.state_dict()["scale"], Tensor::ones(device, [])?);
    let mut step = |at| match scaled {
        true => {
            scaler.step(&mut optimizer, &mut scaler.scale(&problem.loss(at)?.mul(&gain)?)?.backward()?)?;
            scaler.update()
        }
        false => optimizer.step(&problem.loss(at)?.backward()?),
    };
    let graphs: Vec<_> = (0..2 * usize::from(replayed)).map(|at| device.capture(|| step(at))).collect::<Result<_>>()?;
    let mut scales = Vec::new();
    for at in 0..STEPS {
        problem.feed(at)?;
        gain.write(&[if OVERFLOWS.contains(&at) { f32::INFINITY } else { 1.0 }])?;
        graphs.get(at % 2).map_or_else(|| step(at), |graph| graph.replay())?;
        scales.extend(values(scale)?);
    }
    if scaled {
        assert_close("scales", &scales, &reference.floats(&format!("{case}/scales")), 0.0);
    }
    for (at, weight) in weights.iter().enumerate() {
        // A half's master follows PyTorch's f64, in steps that the half alone would round away.
        let master = state
            .get(&format!("state.{at}.master"))
            .map_or_else(|| weight.cast(), |x| Ok(x.downcast::<f32>().unwrap()))?;
        assert!(master.cast::<T>()?.to_vec()? == weight.to_vec()?, "{case}/{at} is its master, rounded");
        let start = reference.floats(&format!("start/{at}"));
        let moves: Vec<_> = master.to_vec()?.iter().zip(start).map(|(&end, start)| f64::from(end - start)).collect();
        assert_close(
            &format!("{case}/{at} in {}", T::DTYPE),
            &moves,
            &reference.floats(&format!("{case}/{at}")),
            tolerance,
        );
        state.insert(at.to_string(), weight.into());
    }
    Ok(state)
}

pub fn matches_pytorch<O: Options + Copy>(case: (&str, [O; 2], f64)) {
    on(both_modes(), |device| {
        let eager = bits(&train::<f32, O>(device, case, false, false)?)?;
        assert!(eager == bits(&train::<f32, O>(device, case, false, true)?)?, "a replay gives other bits");
        train::<bf16, O>(device, case, false, true)?;
        train::<f16, O>(device, case, true, true).map(drop)
    });
}

/// A move is a hundredth of a weight, and each of its steps is rounded at the weight's size.
pub const ROUNDING: f64 = 2e-4;
