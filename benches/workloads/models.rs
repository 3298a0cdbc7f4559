//! Training steps written as a user would port them, with no fused op chosen by hand. peer_models.py has their twins.

use std::cell::{Cell, RefCell};

use vulkern::optim::{AdamW, AdamWOptions};
use vulkern::{AttentionOptions, ConvOptions, Device, Float, Interpolation, Result, Rng, Tensor, bf16, no_grad};

use crate::workload::{Setup, Workload, on_wall, sized};

pub const WORKLOADS: &[(&str, Setup)] = &[("chain", |device| step(device, chain))];
/// Even on one item, these take a CPU minutes.
pub const ON_A_GPU: &[(&str, Setup)] = &[
    ("llama-blocks", |device| step(device, llama)),
    ("bert", |device| step(device, bert)),
    ("unet", |device| step(device, unet)),
];

/// Hands out parameters in the order in which the forward pass asks for them.
struct Net<T: Float> {
    rng: Rng,
    made: RefCell<Vec<Tensor<T>>>,
    next: Cell<usize>,
}

impl<T: Float> Net<T> {
    fn param(&self, shape: &[usize], mean: f32, std: f32) -> Result<Tensor<T>> {
        let at = self.next.replace(self.next.get() + 1);
        if at == self.made.borrow().len() {
            self.made.borrow_mut().push(self.rng.normal(shape, mean, std)?.requires_grad());
        }
        Ok(self.made.borrow()[at].clone())
    }
    fn gain(&self, n: usize) -> Result<Tensor<T>> {
        self.param(&[n], 1.0, 0.01)
    }
    fn bias(&self, n: usize) -> Result<Tensor<T>> {
        self.param(&[n], 0.0, 0.01)
    }
    fn project(&self, x: &Tensor<T>, n: usize) -> Result<Tensor<T>> {
        x.linear(&self.param(&[n, last(x)], 0.0, 0.02)?, None)
    }
    fn linear(&self, x: &Tensor<T>, n: usize) -> Result<Tensor<T>> {
        x.linear(&self.param(&[n, last(x)], 0.0, 0.02)?, &self.bias(n)?)
    }
    fn conv(&self, x: &Tensor<T>, n: usize, k: usize, stride: usize, groups: usize) -> Result<Tensor<T>> {
        let options = ConvOptions::default().stride(stride).padding((k - 1) / 2 * (k % 2)).groups(groups);
        x.conv2d(&self.param(&[n, x.shape()[1] / groups, k, k], 0.0, 0.02)?, None, options)
    }
    fn norm(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        x.layer_norm(&self.gain(last(x))?, &self.bias(last(x))?, 1e-5)
    }
    fn group_norm(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        x.group_norm(32, &self.gain(x.shape()[1])?, &self.bias(x.shape()[1])?, 1e-5)
    }
    fn block(&self, x: &Tensor<T>, mask: Option<&Tensor<bool>>, p: f32) -> Result<Tensor<T>> {
        let (h, width) = (self.norm(x)?, last(x));
        let [q, k, v] = [0; 3].map(|_| heads(&self.linear(&h, width)?, 64));
        let options = AttentionOptions::default().dropout(p, &self.rng);
        let mixed = q?.attention(&k?, &v?, mask.map_or(options, |mask| options.mask(mask)))?;
        let x = x.add(self.linear(&merged(&mixed)?, width)?.dropout(p, &self.rng)?)?;
        x.add(self.linear(&self.linear(&self.norm(&x)?, 4 * width)?.gelu()?, width)?.dropout(p, &self.rng)?)
    }
}

fn last<T: Float>(x: &Tensor<T>) -> usize {
    x.shape()[x.rank() - 1]
}
fn heads<T: Float>(x: &Tensor<T>, size: usize) -> Result<Tensor<T>> {
    x.reshape([x.shape()[0], x.shape()[1], last(x) / size, size])?.transpose(1, 2)
}
fn merged<T: Float>(x: &Tensor<T>) -> Result<Tensor<T>> {
    x.transpose(1, 2)?.flatten(2, 3)
}

type Forward<T> = Box<dyn Fn(&Net<T>) -> Result<Tensor<T>>>;

fn chain(rng: &Rng) -> Result<Forward<f32>> {
    let x = rng.normal::<f32>([sized(rng.device(), 16384, 1), 1024], 0.0, 1.0)?;
    Ok(Box::new(move |n| {
        let y = x.mul(n.gain(1024)?)?.add(n.bias(1024)?)?;
        y.mul(0.5)?.mul(y.add(y.square()?.mul(&y)?.mul(0.044715)?)?.mul(0.7978)?.tanh()?.add(1.0)?)
    }))
}

fn bert(rng: &Rng) -> Result<Forward<bf16>> {
    let ids = rng.randint::<i32>([sized(rng.device(), 32, 1), 128], 0, 30522)?;
    let mask = Tensor::<i32>::arange(rng.device(), 0, 128, 1)?.lt(rng.randint::<i32>(
        [sized(rng.device(), 32, 1), 1, 1, 1],
        32,
        129,
    )?)?;
    Ok(Box::new(move |n| {
        let x = n.param(&[30522, 768], 0.0, 0.02)?.embedding(&ids)?;
        n.linear(&(0..12).try_fold(x, |x, _| n.block(&x, Some(&mask), 0.1))?.narrow(1, 0, 1)?, 2)
    }))
}

/// Norm, rotation and gate are spelt out, as in `transformers`.
fn llama(rng: &Rng) -> Result<Forward<bf16>> {
    let tokens = sized(rng.device(), 16, 1) * 128;
    let (x, angle) =
        (rng.normal([sized(rng.device(), 2, 1), tokens, 2048], 0.0, 1.0)?, rng.normal::<bf16>([tokens, 64], 0.0, 1.0)?);
    let (cos, sin) = (angle.cos()?, angle.sin()?);
    Ok(Box::new(move |n| {
        let norm = |x: &Tensor<bf16>| {
            let x = x.cast::<f32>()?;
            x.mul(x.square()?.mean_keepdim(-1)?.add(1e-5)?.rsqrt()?)?.cast::<bf16>()?.mul(n.gain(2048)?)
        };
        let turn = |x: Tensor<bf16>| {
            x.mul(&cos)?.add(Tensor::concat(&[x.narrow(-1, 32, 32)?.neg()?, x.narrow(-1, 0, 32)?], -1)?.mul(&sin)?)
        };
        (0..4).try_fold(x.clone(), |x, _| {
            let h = norm(&x)?;
            let [q, k, v] = [2048, 512, 512].map(|width| heads(&n.project(&h, width)?, 64));
            let mixed = turn(q?)?.attention(&turn(k?)?, &v?, AttentionOptions::default().causal(true))?;
            let x = x.add(n.project(&merged(&mixed)?, 2048)?)?;
            let h = norm(&x)?;
            x.add(n.project(&n.project(&h, 8192)?.silu()?.mul(n.project(&h, 8192)?)?, 2048)?)
        })
    }))
}

fn unet(rng: &Rng) -> Result<Forward<bf16>> {
    let (images, time) = (
        rng.normal([sized(rng.device(), 64, 1), 3, 32, 32], 0.0, 1.0)?,
        rng.normal([sized(rng.device(), 64, 1), 512], 0.0, 1.0)?,
    );
    Ok(Box::new(move |n| {
        let block = |x: &Tensor<bf16>, width| {
            let h = n.conv(&n.group_norm(x)?.silu()?, width, 3, 1, 1)?;
            let h = h.add(n.linear(&time, width)?.unsqueeze(2)?.unsqueeze(3)?)?;
            n.conv(&n.group_norm(&h)?.silu()?, width, 3, 1, 1)?.add(n.conv(x, width, 1, 1, 1)?)
        };
        let (mut x, mut skips) = (n.conv(&images, 128, 3, 1, 1)?, Vec::new());
        for width in [128, 256, 256] {
            x = block(&block(&x, width)?, width)?;
            skips.push(x.clone());
            x = n.conv(&x, width, 3, 2, 1)?;
        }
        while let Some(skip) = skips.pop() {
            let up = x.interpolate([skip.shape()[2]; 2], Interpolation::Nearest)?;
            x = block(&block(&Tensor::concat(&[&up, &skip], 1)?, skip.shape()[1])?, skip.shape()[1])?;
        }
        n.conv(&n.group_norm(&x)?.silu()?, 3, 3, 1, 1)
    }))
}

fn step<T: Float>(device: &Device, make: fn(&Rng) -> Result<Forward<T>>) -> Result<Workload> {
    let start = std::time::Instant::now();
    let rng = Rng::new(device, 1)?;
    let forward = make(&rng)?;
    let net = Net { rng, made: RefCell::default(), next: Cell::new(0) };
    no_grad(|| forward(&net))?;
    let mut optimizer = AdamW::new(net.made.borrow().clone(), AdamWOptions::default().lr(1e-5))?;
    let graph = device.capture(|| {
        net.next.set(0);
        let loss = forward(&net)?.cast::<f32>()?.square()?.mean(..)?;
        optimizer.step(&loss.backward()?).map(|()| loss)
    })?;
    let loss = || graph.replay().and_then(|()| graph.output().item());
    let first = loss()?;
    eprintln!("first step after {:.2} s", start.elapsed().as_secs_f64());
    let later = (0..20).try_fold(first, |_, _| loss())?;
    assert!(later < first, "wrong losses: {first}, then {later}");
    Ok(on_wall(device, move || graph.replay()))
}
