//! Inference in bf16 of models as PyTorch exports them, and of the same written by hand. peer_onnx.py has their twins.
//!
//! The files hold no weights. Those are drawn here, and are numbered in the order of their first use.

use std::cell::Cell;

use vulkern::nn::Module;
use vulkern::onnx::{Model, Options};
use vulkern::{AttentionOptions, ConvOptions, DType, Device, Pool2dOptions, Result, Tensor, bf16, no_grad};

use crate::workload::{Setup, Workload, check, host, on_wall, random};

pub const ON_A_GPU: &[(&str, Setup)] = &[
    ("onnx-resnet50", |device| inference(device, RESNET, false)),
    ("onnx-resnet50@by-hand", |device| inference(device, RESNET, true)),
    ("onnx-vit", |device| inference(device, VIT, false)),
    ("onnx-vit@by-hand", |device| inference(device, VIT, true)),
];

const BATCH: usize = 64;

type Half = Tensor<bf16>;

struct Export {
    file: &'static [u8],
    weights: usize,
    by_hand: fn(&Weights, &Half) -> Result<Half>,
}

const RESNET: Export =
    Export { file: include_bytes!("../exports/resnet50.onnx"), weights: 25_600_000, by_hand: resnet50 };
const VIT: Export = Export { file: include_bytes!("../exports/vit.onnx"), weights: 86_600_000, by_hand: vit };

fn inference(device: &Device, export: Export, is_by_hand: bool) -> Result<Workload> {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let (path, values) =
        (folder.path().join("model.onnx"), random::<f32>(device, 1, [export.weights])?.mul(0.03)?.to_vec()?);
    std::fs::write(&path, export.file).expect("room for the model");
    std::fs::write(folder.path().join("weights"), bytemuck::cast_slice(&values)).expect("room for the weights");
    let model = Model::load_with(device, path, Options::default().dtype(DType::Bf16))?;

    let images = random::<f32>(device, 2, [BATCH, 3, 224, 224])?;
    // A convolution's weights go channels last, as in `nn::Conv2d`.
    let own =
        |x: Half| if x.rank() == 4 { x.permute([0, 2, 3, 1])?.contiguous()?.permute([0, 3, 1, 2]) } else { Ok(x) };
    let all = model.state_dict().values().map(|x| own(x.to_typed()?.detach())).collect::<Result<_>>()?;
    let weights = Weights { all, next: Cell::new(0) };
    let graph = device.capture(|| no_grad(|| (export.by_hand)(&weights, &images.cast()?)?.cast::<f32>()))?;
    graph.replay()?;
    let run = move || model.run([("pixel_values", &images)]);
    check(&host(&run()?["logits"].to_typed::<f32>()?)?, host(graph.output())?, 3e-2);
    Ok(if is_by_hand { on_wall(device, move || graph.replay()) } else { on_wall(device, run) })
}

struct Weights {
    all: Vec<Half>,
    next: Cell<usize>,
}

impl Weights {
    fn next(&self) -> &Half {
        &self.all[self.next.replace(self.next.get() + 1)]
    }

    /// The exporter has folded each batch norm in.
    fn conv(&self, x: &Half, stride: usize) -> Result<Half> {
        let weight = self.next();
        let side = weight.shape()[2];
        x.conv2d(weight, self.next(), ConvOptions::default().stride(stride).padding(side / 2 * (side % 2)))
    }

    fn linear(&self, x: &Half) -> Result<Half> {
        // Beside more than two axes, the exporter stores the transpose.
        let weight = if x.rank() > 2 { self.next().transpose(0, 1)? } else { self.next().clone() };
        x.linear(&weight, self.next())
    }

    fn norm(&self, x: &Half) -> Result<Half> {
        x.layer_norm(self.next(), self.next(), 1e-12)
    }
}

fn resnet50(weights: &Weights, images: &Half) -> Result<Half> {
    let mut x =
        weights.conv(images, 2)?.relu()?.max_pool2d([3, 3], Pool2dOptions::default().stride([2, 2]).padding([1, 1]))?;
    for (stage, blocks) in [3, 4, 6, 3].into_iter().enumerate() {
        for block in 0..blocks {
            let stride = if block == 0 && stage > 0 { 2 } else { 1 };
            let y = weights.conv(&weights.conv(&weights.conv(&x, 1)?.relu()?, stride)?.relu()?, 1)?;
            x = y.add(if block == 0 { weights.conv(&x, stride)? } else { x })?.relu()?;
        }
    }
    weights.linear(&x.mean([2, 3])?)
}

fn vit(weights: &Weights, images: &Half) -> Result<Half> {
    let patches = weights.conv(images, 16)?.flatten(2, 3)?.transpose(1, 2)?;
    let mut x = Tensor::concat(&[weights.next().expand([BATCH, 1, 768])?, patches], 1)?.add(weights.next())?;
    for _ in 0..12 {
        let h = weights.norm(&x)?;
        let [q, k, v] = [0; 3].map(|_| weights.linear(&h)?.split_heads(12));
        x = weights.linear(&q?.attention(&k?, &v?, AttentionOptions::default())?.merge_heads()?)?.add(&x)?;
        x = weights.linear(&weights.linear(&weights.norm(&x)?)?.gelu()?)?.add(&x)?;
    }
    weights.linear(&weights.norm(&x)?.select(1, 0)?)
}
