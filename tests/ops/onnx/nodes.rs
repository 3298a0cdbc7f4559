//! The node test cases of the `onnx` package, from the folder `VULKERN_ONNX_NODES`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use vulkern::onnx::Model;
use vulkern::{DType, Device, Error, Mode, Result};

use super::{difference, floats, tensors};
use crate::common::{is_software, options, skip};

#[derive(Deserialize)]
struct Case {
    name: String,
    in_scope: bool,
    rtol: f32,
    atol: f32,
}

/// What is wrong with the outputs of a case, if anything.
fn fault(device: &Device, model: &Model, path: &Path, case: &Case) -> Result<Option<String>> {
    let outputs = model.run(tensors(device, path, "in/")?)?;
    for (name, expected) in tensors(device, path, "out/")? {
        let got = &outputs[&name];
        if case.name.starts_with("bernoulli") {
            // The expected draws are those of NumPy's generator.
            let are_draws =
                got.shape() == expected.shape() && floats(got)?.iter().all(|&draw| draw == 0.0 || draw == 1.0);
            return Ok((!are_draws).then(|| "these are no draws".into()));
        }
        // The references round halves at each step, so they are off by a few units of their largest terms.
        let largest = floats(&expected)?
            .into_iter()
            .filter(|value| value.is_finite())
            .fold(0f32, |most, value| most.max(value.abs()));
        let rounding = match expected.dtype() {
            DType::F16 => 2.0 / 1024.0,
            DType::Bf16 => 2.0 / 128.0,
            _ => 4.0 * f32::EPSILON,
        };
        if let Some(wrong) =
            difference(got, &expected, |value| case.atol + case.rtol * value.abs() + rounding * largest)?
        {
            return Ok(Some(format!("{name}: {wrong}")));
        }
    }
    Ok(None)
}

#[test]
fn the_node_cases_pass_or_are_refused_by_name() -> Result<()> {
    let Some(folder) = std::env::var_os("VULKERN_ONNX_NODES").map(PathBuf::from) else {
        skip("VULKERN_ONNX_NODES is not set");
        return Ok(());
    };
    let cases: Vec<Case> = serde_json::from_slice(&std::fs::read(folder.join("cases.json")).unwrap()).unwrap();
    // Thousands of programs would take a software device too long to compile, and eager ops share their pipelines.
    let device = Device::with_options(options(Mode::Fast).max_pipelines(1000).fusion(!is_software()))?;
    let only = std::env::var("VULKERN_ONNX_ONLY").unwrap_or_default();
    let (mut passed, mut refused, mut wrong) = (0, BTreeMap::<String, usize>::new(), Vec::new());
    for case in cases.iter().filter(|case| only.split(',').any(|part| case.name.contains(part))) {
        let path = folder.join(format!("{}.onnx", case.name));
        match Model::load(&device, &path) {
            Err(Error::File { reason, .. }) if reason.contains("lacks: ") => {
                if case.in_scope {
                    *refused.entry(reason.split_once("lacks: ").unwrap().1.into()).or_default() += 1;
                }
            }
            Ok(_) if !case.in_scope => {}
            model => match model.and_then(|model| fault(&device, &model, &path, case)) {
                Ok(None) => passed += 1,
                Ok(Some(reason)) => wrong.push(format!("{}: {reason}", case.name)),
                Err(error) => wrong.push(format!("{}: {error}", case.name)),
            },
        }
    }
    let all = passed + wrong.len() + refused.values().sum::<usize>();
    println!("{passed} of {all} pass. Refused: {refused:#?}");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(passed > 0 && 100 * passed >= 92 * all);
    Ok(())
}
