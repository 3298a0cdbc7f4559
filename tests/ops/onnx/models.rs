//! Exported models, onnxruntime's fused ops and control flow.

use std::path::PathBuf;

use vulkern::io::Weights;
use vulkern::nn::Module;
use vulkern::onnx::{Model, Options};
use vulkern::{AnyTensor, DType, Device, Error, Mode, Result, Tensor};

use super::{assert_matches, assert_near, tensors, tiny};
use crate::common::{both_modes, own_device, own_devices, profiled};
use crate::process::{example, fails, succeeds};

/// The older exporter spells out more.
fn check_exports(device: &Device, name: &str, by_both: &[&str], by_script: &[&str]) -> Result<()> {
    for (exporter, more) in [("script", by_script), ("dynamo", &[])] {
        let path = tiny(&format!("{name}-{exporter}"));
        let model = Model::load(device, &path)?;
        let found = model.patterns();
        assert!(by_both.iter().chain(more).all(|pattern| found.contains_key(*pattern)), "{path:?} has {found:?}");
        assert_matches(device, &model, &path, 2e-5)?;
        assert_eq!(model.graphs(), 1);
        if by_both.contains(&"attention") {
            let (_, profile) = profiled(device, || model.run(tensors(device, &path, "in/")?))?;
            assert!(profile.spans().iter().any(|span| span.op == "attention"), "{path:?}\n{profile}");
        }
    }
    Ok(())
}

#[test]
fn exports_match_at_other_sizes_and_run_our_kernels() -> Result<()> {
    let device = &own_device(Mode::Fast);
    check_exports(device, "convnet", &[], &["convolution with batch norm"])?;
    check_exports(device, "bert", &["attention", "linear"], &["layer norm", "GELU"])?;
    check_exports(device, "gpt2", &["attention", "GELU"], &["layer norm"])?;
    check_exports(device, "llama", &["attention", "RoPE", "RMS norm", "SiLU"], &[])
}

#[test]
fn a_products_weight_lies_along_k() -> Result<()> {
    let weights = Model::load(both_modes()[1], tiny("llama-dynamo"))?.state_dict();
    let matrices = weights.values().filter(|x| x.shape().len() == 2).map(AnyTensor::to_typed::<f32>);
    let matrices: Vec<_> = matrices.collect::<Result<_>>()?;
    // All but the embedding, whose rows are gathered.
    let by_columns = matrices.iter().filter(|x| x.strides()[0] == 1).count();
    assert!(by_columns >= 7 && by_columns + 1 == matrices.len(), "{matrices:?}");
    Ok(())
}

#[test]
fn onnxruntimes_own_ops_match() -> Result<()> {
    let device = both_modes()[1];
    ["fused-layers", "fused-quantised", "fused-attention", "fused-packed", "fused-integers", "recurrent"]
        .into_iter()
        .try_for_each(|name| {
            assert_matches(
                device,
                &Model::load_with(device, tiny(name), Options::default().graphs(0))?,
                &tiny(name),
                2e-5,
            )
            .map(drop)
        })
}

#[test]
fn settings_that_the_node_cases_lack_match() -> Result<()> {
    let (device, path) = (both_modes()[1], tiny("corners"));
    assert_matches(device, &Model::load(device, &path)?, &path, 2e-5).map(drop)
}

#[test]
fn what_depends_on_data_splits_the_graph() -> Result<()> {
    let (device, path) = (both_modes()[0], tiny("control"));
    let (model, eager) = (Model::load(device, &path)?, Model::load_with(device, &path, Options::default().graphs(0))?);
    let first = assert_matches(device, &model, &path, 1e-6)?;
    assert!(model.graphs() > 1 && eager.graphs() == 0);
    // Another number of trips, the other branch, and another size.
    let x = Tensor::from_slice(device, &[-1.0f32, -2.0, 0.5, -0.25], [4])?;
    let (got, expected) = (model.run([("x", &x)])?, eager.run([("x", &x)])?);
    assert_eq!([got["y"].shape(), got["sums"].shape()], [[3], [2]]);
    assert_near("y", &got["y"], &expected["y"], 0.0)?;
    assert_near("an earlier result", &first["y"], &tensors(device, &path, "out/")?["y"], 1e-6)
}

#[test]
fn a_model_runs_in_a_half_type() -> Result<()> {
    let (device, path) = (both_modes()[1], tiny("bert-script"));
    assert_matches(device, &Model::load_with(device, &path, Options::default().dtype(DType::F16))?, &path, 1e-2)
        .map(drop)
}

#[test]
fn graphs_are_kept_for_a_few_shapes() -> Result<()> {
    let device = both_modes()[1];
    let model = Model::load_with(device, tiny("convnet-dynamo"), Options::default().graphs(2))?;
    for (batch, graphs) in [(3, 1), (3, 1), (2, 2), (4, 2)] {
        let logits = &model.run([("images", Tensor::<f32>::zeros(device, [batch, 3, 8, 8])?)])?["logits"];
        assert_eq!((logits.shape(), model.graphs()), (&[batch, 3][..], graphs));
    }
    Ok(())
}

#[test]
fn bad_inputs_are_errors_that_name_them() -> Result<()> {
    let [_, device] = &own_devices();
    let model = Model::load_with(device, tiny("gpt2-dynamo"), Options::default().graphs(0))?;
    let (ids, mask) = (Tensor::<i64>::full(device, [1, 2], 24)?, Tensor::<i64>::ones(device, [1, 2])?);
    let message = |result: Result<_>| result.unwrap_err().to_string();
    assert!(message(model.run([("input_ids", &ids)])).contains("attention_mask"));
    assert!(message(model.run([("input_ids", &ids), ("mask", &mask)])).contains("\"mask\""));
    assert!(
        message(model.run([("input_ids", &ids.flatten(0, 1)?), ("attention_mask", &mask)])).contains("input_ids: i64")
    );
    let logits = model.run([("input_ids", &ids), ("attention_mask", &mask)])?["logits"].to_typed::<f32>()?;
    assert!(matches!(logits.to_vec(), Err(Error::Index { index: 24, size: 24, .. })));
    Ok(())
}

#[test]
fn the_example_runs_a_file_and_times_a_model() -> Result<()> {
    let (device, path, folder) = (both_modes()[1], tiny("convnet-dynamo"), tempfile::tempdir().unwrap());
    let [inputs, outputs] = ["in", "out"].map(|name| folder.path().join(name).with_extension("safetensors"));
    vulkern::io::save(&inputs, &tensors(device, &path, "in/")?)?;
    succeeds(example("onnx").arg(&path).arg("--inputs").arg(&inputs).arg("--output").arg(&outputs));
    let logits = Weights::open(&outputs)?.tensor::<f32>(device, "logits")?;
    assert_near("logits", &logits.into(), &tensors(device, &path, "out/")?["logits"], 2e-5)?;
    fails(example("onnx").arg(&path).arg("--inputs").arg(&inputs).arg("--output").arg(&inputs), "overwrite");
    let text = succeeds(example("onnx").arg(&path).args(["--size", "batch=3"]));
    assert!(
        ["images: f32 [batch, 3, 8, 8]", "2 Conv", "[3, 3, 8, 8]", "a run"].iter().all(|part| text.contains(part)),
        "{text}"
    );
    Ok(())
}

/// With `VULKERN_ONNX_ONLY`, those whose names contain that. A voice is written beside its model, to be listened to.
#[test]
#[ignore = "it needs the folder VULKERN_ONNX_MODELS, which tool/reference/onnx_models.py fills"]
fn whole_models_match_onnxruntime() -> Result<()> {
    let (device, folder) = (Device::new()?, PathBuf::from(std::env::var_os("VULKERN_ONNX_MODELS").unwrap()));
    let only = std::env::var("VULKERN_ONNX_ONLY").unwrap_or_default();
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let is_wanted =
        |path: &PathBuf| path.extension().is_some_and(|end| end == "onnx") && path.to_string_lossy().contains(&only);
    let paths: Vec<_> = paths.filter(|path| is_wanted(path) && path.with_extension("safetensors").exists()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let model = Model::load(&device, &path)?;
        let outputs = assert_matches(&device, &model, &path, 1e-3)?;
        println!("{path:?} matches, in {} graphs, with {:?}", model.graphs(), model.patterns());
        if path.ends_with("piper.onnx") {
            let spec = hound::WavSpec {
                channels: 1,
                sample_rate: 22050,
                bits_per_sample: 32,
                sample_format: hound::SampleFormat::Float,
            };
            let mut writer = hound::WavWriter::create(path.with_extension("wav"), spec).unwrap();
            super::floats(&outputs["output"])?.into_iter().for_each(|sample| writer.write_sample(sample).unwrap());
        }
    }
    Ok(())
}
