//! Ten captured steps of AdamW against PyTorch's, and the file that is saved afterwards.

use std::path::{Path, PathBuf};

use vulkern::nn::Module;
use vulkern::onnx::Model;
use vulkern::optim::{AdamW, AdamWOptions};
use vulkern::{Device, Result, Tensor};

use super::{assert_near, tensors, tiny};
use crate::common::both_modes;

fn train(device: &Device, path: &Path, record: &Path, rate: f64, saved: &Path) -> Result<()> {
    let (model, mut inputs) = (Model::load(device, path)?, tensors(device, record, "")?);
    let [labels, losses, logits] = ["labels", "losses", "logits"].map(|name| inputs.remove(name).unwrap());
    // This graph has to see the weights that the steps write.
    model.run(inputs.clone())?;
    let mut optimizer = AdamW::new(model.parameters(), AdamWOptions::default().lr(rate))?;
    let step = device.capture(|| {
        let loss =
            model.forward(inputs.clone())?["logits"].to_typed::<f32>()?.cross_entropy(&labels.to_typed::<i64>()?)?;
        optimizer.step(&loss.backward()?).map(|()| loss)
    })?;
    let own: Vec<f32> = (0..10).map(|_| step.replay().and_then(|()| step.output().item())).collect::<Result<_>>()?;
    assert_near("losses", &Tensor::from_slice(device, &own, [10])?.into(), &losses, 1e-3)?;
    assert_near("logits", &model.run(inputs.clone())?["logits"], &logits, 1e-3)?;
    model.save(saved)?;
    assert_near("the saved model's logits", &Model::load(device, saved)?.run(inputs)?["logits"], &logits, 1e-3)
}

#[test]
fn exports_train_as_in_pytorch() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    [("bert", "dynamo"), ("convnet", "script")].into_iter().try_for_each(|(name, exporter)| {
        let (path, record) = (tiny(&format!("{name}-{exporter}")), tiny(&format!("{name}-training")));
        train(both_modes()[1], &path, &record, 1e-2, &folder.path().join("trained.onnx"))
    })
}

#[test]
#[ignore = "it needs the folder VULKERN_ONNX_MODELS, which tool/reference/onnx_models.py fills"]
fn distilbert_trains_as_in_pytorch() -> Result<()> {
    let folder = PathBuf::from(std::env::var_os("VULKERN_ONNX_MODELS").unwrap());
    train(
        &Device::new()?,
        &folder.join("distilbert-dynamo.onnx"),
        &folder.join("training"),
        1e-5,
        &folder.join("trained.onnx"),
    )
}
