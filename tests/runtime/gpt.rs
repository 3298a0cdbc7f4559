//! The model of train_gpt against the same one in PyTorch, and against itself.

#[allow(dead_code)] // The example also samples from it.
#[path = "../../examples/train_gpt/model.rs"]
pub mod model;

use model::{Config, Gpt};
use vulkern::nn::Module;
use vulkern::optim::{AdamW, clip_grad_norm};
use vulkern::{Device, Float, Result, Rng, Tensor, bf16, f16};

use crate::common::{both_modes, on};
use crate::reference::{Reference, assert_close, bits, values};
use crate::{fast, open};

/// As in tool/reference/gpt.py.
pub const CONFIG: Config = Config { vocabulary: 23, context: 12, width: 32, heads: 2, layers: 2 };
const STEPS: usize = 10;

struct Run<T: Float> {
    reference: Reference,
    model: Gpt<T>,
    ids: Tensor<u32>,
    targets: Tensor<i32>,
}

/// Returns the loss.
pub fn training_step<T: Float>(
    model: &Gpt<T>,
    optimizer: &mut AdamW,
    ids: &Tensor<u32>,
    targets: &Tensor<i32>,
) -> Result<Tensor<f32>> {
    let loss = model.loss(ids, targets)?;
    let mut gradients = loss.backward()?;
    clip_grad_norm(&mut gradients, 1.0)?;
    optimizer.step(&gradients).map(|()| loss)
}

impl<T: Float> Run<T> {
    fn new(device: &Device) -> Result<Self> {
        let (reference, model) = (Reference::open("gpt"), Gpt::new(CONFIG, &Rng::new(device, 0)?, None)?);
        assert!(model.state_dict().into_keys().eq(reference.names("start/")), "the names are PyTorch's");
        for (name, parameter) in model.named_parameters() {
            parameter.downcast::<T>().unwrap().copy_from(&reference.tensor(device, &format!("start/{name}"))?)?;
        }
        let (ids, targets) = (reference.stored(device, "ids/0")?, reference.stored(device, "targets/0")?);
        Ok(Self { reference, model, ids, targets })
    }

    /// The loss of each step.
    fn train(&self, replayed: bool) -> Result<Vec<f64>> {
        let (Self { reference, model, ids, targets }, device) = (self, self.ids.device());
        let mut optimizer = model.optimizer()?;
        let mut step = || training_step(model, &mut optimizer, ids, targets);
        let graph = replayed.then(|| device.capture(&mut step)).transpose()?;
        let mut losses = Vec::new();
        for at in 0..STEPS {
            ids.copy_from(&reference.stored(device, &format!("ids/{at}"))?)?;
            targets.copy_from(&reference.stored(device, &format!("targets/{at}"))?)?;
            let loss = match &graph {
                Some(graph) => graph.replay().and_then(|()| graph.output().item()),
                None => step()?.item(),
            };
            losses.push(loss?.into());
        }
        Ok(losses)
    }
}

fn check_gradients<T: Float>(device: &Device, tolerance: f64) -> Result<()> {
    let Run { reference, model, ids, targets } = Run::<T>::new(device)?;
    let loss = model.loss(&ids, &targets)?;
    let gradients = loss.backward()?;
    assert_close("loss", &[loss.item()?.into()], &reference.floats("losses")[..1], tolerance / 10.0);
    for (name, parameter) in model.named_parameters() {
        let gradient = gradients.get(&parameter.downcast::<T>().unwrap()).unwrap();
        assert_close(&name, &values(&gradient.into())?, &reference.floats(&format!("gradient/{name}")), tolerance);
    }
    Ok(())
}

#[test]
fn the_loss_and_all_gradients_match_pytorch() {
    on(both_modes(), |device| check_gradients::<f32>(device, 2e-5));
}

#[test]
fn halves_match_pytorch_to_their_precision() -> Result<()> {
    check_gradients::<f16>(fast(), 6e-3)?;
    check_gradients::<bf16>(fast(), 5e-2)
}

#[test]
fn the_weights_after_ten_steps_match_pytorch() {
    on(both_modes(), |device| {
        let run = Run::<f32>::new(device)?;
        assert_close("losses", &run.train(false)?, &run.reference.floats("losses"), 1e-5);
        for (name, parameter) in run.model.named_parameters() {
            let (mut got, mut expected) = (values(&parameter)?, run.reference.floats(&format!("end/{name}")));
            if name.ends_with("qkv.bias") {
                // Softmax ignores the keys' bias, so its gradient is rounding noise, which Adam scales up.
                got.drain(CONFIG.width..2 * CONFIG.width);
                expected.drain(CONFIG.width..2 * CONFIG.width);
            }
            assert_close(&name, &got, &expected, 5e-5);
        }
        Ok(())
    });
}

#[test]
fn replay_gives_the_bits_of_eager_execution_and_a_second_run_those_of_the_first() -> Result<()> {
    fn outcome<T: Float>(device: &Device, replayed: bool) -> Result<impl PartialEq + use<T>> {
        let run = Run::<T>::new(device)?;
        Ok((run.train(replayed)?, bits(&run.model.state_dict())?))
    }
    on(both_modes(), |device| {
        assert!(outcome::<f32>(device, true)? == outcome::<f32>(device, false)?);
        Ok(())
    });
    let first = outcome::<bf16>(fast(), false)?;
    assert!(outcome::<bf16>(fast(), true)? == first);
    assert!(outcome::<bf16>(&open(|options| options)?, false)? == first);
    Ok(())
}
