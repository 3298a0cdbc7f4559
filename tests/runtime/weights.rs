//! Safetensors files: those of PyTorch, our own, and damaged ones.

use std::fs;
use std::path::{Path, PathBuf};

use safetensors::{Dtype, SafeTensors};
use serde_json::json;
use vulkern::io::{self, Weights};
use vulkern::nn::{Dropout, Embedding, LayerNorm, Linear, Members, Module};
use vulkern::{AnyTensor, Device, Error, Result, Rng, StateDict, Tensor, bf16, f16};

use crate::common::{both_modes, fixture, on};
use crate::reference::{Reference, assert_close, bits, values};
use crate::{fast, refused, vector};

fn file(name: &str) -> PathBuf {
    fixture("runtime/files").join(name)
}

/// The `nn.Sequential` of tool/reference/files.py.
struct Net(Embedding<f32>, LayerNorm<f32>, Dropout, Linear<f32>);

impl Module for Net {
    fn members(&self, members: &mut Members) {
        members.module("0", &self.0).module("1", &self.1).module("2", &self.2).module("3", &self.3);
    }
}

impl Net {
    fn new(device: &Device) -> Result<Self> {
        let rng = &Rng::new(device, 0)?;
        Ok(Self(
            Embedding::new(rng, 5, 6)?,
            LayerNorm::new(device, 6)?,
            Dropout::new(rng, 0.5)?,
            Linear::new(rng, 6, 3)?,
        ))
    }

    fn forward(&self, ids: &Tensor<i32>) -> Result<Tensor<f32>> {
        self.3.forward(&self.2.forward(&self.1.forward(&self.0.forward(ids)?)?)?)
    }
}

fn state<const N: usize>(entries: [(&str, AnyTensor); N]) -> StateDict {
    entries.into_iter().map(|(name, tensor)| (name.to_owned(), tensor)).collect()
}

#[test]
fn pytorchs_weights_give_pytorchs_output_from_a_file_an_index_or_a_folder() {
    let expected = Reference::open("files/expected");
    on(both_modes(), |device| {
        for path in ["whole.safetensors", "model.safetensors.index.json", "."].map(file) {
            let (net, ids) = (Net::new(device)?, expected.stored(device, "ids")?);
            net.eval();
            // Loading is in place, so a graph from before it sees the weights.
            let graph = device.capture(|| net.forward(&ids))?;
            let weights = Weights::open(path)?;
            assert_eq!((weights.shape("3.weight"), weights.metadata("format")), (Some(&[3, 6][..]), Some("pt")));
            weights.load_into(&net.state_dict())?;
            graph.replay()?;
            assert_close("output", &values(&graph.output().into())?, &expected.floats("output"), 1e-5);
        }
        Ok(())
    });
}

#[test]
fn every_misfit_is_listed_and_nothing_is_overwritten() -> Result<()> {
    let (weights, mut state) = (Weights::open(file("whole.safetensors"))?, Net::new(fast())?.state_dict());
    let zeros = |shape: &[usize]| Tensor::<f32>::zeros(fast(), shape).map(AnyTensor::from);
    state.retain(|name, _| !name.starts_with("1."));
    state.extend([("3.weight".into(), zeros(&[6, 3])?), ("a".into(), zeros(&[1])?), ("b".into(), zeros(&[1])?)]);
    let before = bits(&state)?;
    let list = r#"missing ["a", "b"]; extra ["1.bias", "1.weight"]; "3.weight" has shape [3, 6], not [6, 3]"#;
    refused(weights.load_into(&state), &["whole.safetensors", list]);
    assert!(matches!(weights.load_matching(&state), Err(Error::Weights { keys, .. }) if keys.misshapen.len() == 1));
    refused(weights.tensor::<f32>(fast(), "a"), &[r#"missing ["a"]"#]);
    assert_eq!(bits(&state)?, before);

    state.remove("3.weight");
    let keys = weights.load_matching(&state)?;
    assert!(keys.missing == ["a", "b"] && keys.extra == ["1.bias", "1.weight", "3.weight"], "{keys}");
    assert_close("bias", &values(&state["3.bias"])?, &Reference::open("files/whole").floats("3.bias"), 0.0);
    Ok(())
}

#[test]
fn a_tied_weight_needs_only_one_of_its_names() -> Result<()> {
    let (weights, mut state) = (Weights::open(file("whole.safetensors"))?, Net::new(fast())?.state_dict());
    state.insert("head.weight".into(), state["0.weight"].clone());
    weights.load_into(&state)?;
    state.insert("row".into(), state["0.weight"].downcast::<f32>().unwrap().narrow(0, 0, 1)?.into());
    refused(weights.load_into(&state), &[r#"missing ["row"]"#]);
    Ok(())
}

#[test]
fn types_convert_within_their_range() -> Result<()> {
    let (weights, device) = (Weights::open(file("types.safetensors"))?, fast());
    let names: Vec<_> = weights.names().filter(|name| name.starts_with("torch.")).collect();
    assert_eq!(names.len(), 10);
    for name in names {
        let middle = if name.contains("uint") { 1 } else { -1 };
        assert_eq!(weights.tensor::<i32>(device, name)?.to_vec()?, [0, middle, 127], "{name}");
        assert_eq!(values(&weights.tensor::<f16>(device, name)?.into())?, [0.0, middle.into(), 127.0], "{name}");
    }
    assert_eq!(weights.tensor::<bool>(device, "bool")?.to_vec()?, [true, false]);
    assert_eq!(weights.tensor::<u8>(device, "torch.uint64")?.to_vec()?, [0, 1, 127]);
    assert_eq!(weights.tensor::<i32>(device, "i64_edges")?.to_vec()?, [i32::MIN, i32::MAX]);
    assert_eq!(weights.tensor::<u32>(device, "i64_large")?.to_vec()?, [0, 1 << 31]);
    assert_eq!(format!("{:?}", weights.tensor::<f32>(device, "f64_edges")?.to_vec()?), "[0.1, 0.0, -inf, NaN]");
    assert_eq!(values(&weights.tensor::<bf16>(device, "f32_edges")?.into())?, [1.0 + 1.0 / 128.0, 65536.0]);

    refused(weights.tensor::<i32>(device, "i64_large"), &["\"i64_large\"", "2147483648.0 at element 1", "fit i32"]);
    refused(weights.tensor::<u32>(device, "torch.int64"), &["-1.0 at element 1", "fit u32"]);
    refused(weights.tensor::<bool>(device, "torch.uint8"), &["127.0 at element 2", "fit bool"]);
    refused(weights.tensor::<f32>(device, "f64_large"), &["1e39 at element 2", "fit f32"]);
    refused(weights.tensor::<f16>(device, "f32_edges"), &["65520.0 at element 1", "fit f16"]);
    refused(weights.tensor::<i32>(device, "f64_edges"), &["0.1 at element 0"]);
    refused(weights.tensor::<f32>(device, "fp8"), &["F8_E4M3"]);

    let (first, last) = (vector(device, &[9, 9])?, vector(device, &[9, 9])?);
    refused(weights.load_matching(&state([("bool", (&first).into()), ("i64_large", last.into())])), &["fit i32"]);
    assert_eq!(first.to_vec()?, [9, 9], "a failed load overwrites nothing");
    Ok(())
}

#[test]
fn the_safetensors_crate_reads_what_is_saved_and_views_load() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("a \"name\" with\nanything.safetensors");
    on(both_modes(), |device| {
        let grid = Tensor::from_slice(device, &[1, 2, 3, 4, 5, 6], [2, 3])?;
        let odd = "\"quoted\" \\ ünï\n";
        let saved = state([
            ("a.flags", vector(device, &[true, false, true])?.into()),
            ("empty", Tensor::<f32>::zeros(device, [0, 2])?.into()),
            ("half", Tensor::full(device, [], bf16::NEG_ONE)?.into()),
            (odd, grid.transpose(0, 1)?.into()),
        ]);
        io::save(path, &saved)?;
        let bytes = fs::read(path).unwrap();
        let file = SafeTensors::deserialize(&bytes).unwrap();
        let entry = |name| file.tensor(name).map(|x| (x.dtype(), x.shape().to_vec(), x.data().to_vec())).unwrap();
        assert_eq!(entry("a.flags"), (Dtype::BOOL, vec![3], vec![1, 0, 1]));
        assert_eq!(entry("empty"), (Dtype::F32, vec![0, 2], vec![]));
        assert_eq!(entry("half"), (Dtype::BF16, vec![], vec![0x80, 0xbf]));
        assert_eq!(entry(odd), (Dtype::I32, vec![3, 2], [1, 4, 2, 5, 3, 6].map(i32::to_le_bytes).concat()));
        assert_eq!((file.tensor(odd).unwrap().data().as_ptr().addr() - bytes.as_ptr().addr()) % 4, 0);

        // The file is replaced while it is mapped.
        let weights = Weights::open(path)?;
        grid.write(&[0; 6])?;
        io::save(path, &StateDict::new())?;
        weights.load_into(&saved)?;
        assert_eq!(grid.to_vec()?, [1, 2, 3, 4, 5, 6]);
        refused(
            weights.load_matching(&state([("a.flags", vector(device, &[true])?.expand([3])?.into())])),
            &["repeats"],
        );
        refused(io::save(path, &state([("__metadata__", grid.into())])), &["reserves"]);
        Ok(())
    });
}

#[test]
fn a_tensor_of_several_pieces_converts_in_order() -> Result<()> {
    let (folder, data) = (tempfile::tempdir().unwrap(), Vec::from_iter(0..2_100_000));
    io::save(folder.path().join("model.safetensors"), &state([("x", vector::<u32>(fast(), &data)?.into())]))?;
    let loaded = Weights::open(folder.path())?.tensor::<f32>(fast(), "x")?.to_vec()?;
    assert!(loaded.into_iter().eq(data.into_iter().map(|value| value as f32)));
    refused(io::save_sharded(folder.path(), &StateDict::new(), 1), &["would hide the shards"]);
    Ok(())
}

#[test]
fn shards_keep_to_their_size() -> Result<()> {
    let (folder, state) = (tempfile::tempdir().unwrap(), Net::new(fast())?.state_dict());
    let folder = folder.path().join("new");
    io::save_sharded(&folder, &state, 60)?;
    let index: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.join("model.safetensors.index.json")).unwrap()).unwrap();
    let shard = |number| format!("model-0000{number}-of-00003.safetensors");
    let map = json!({ "0.weight": shard(1), "1.bias": shard(2), "1.weight": shard(2), "3.bias": shard(2), "3.weight": shard(3) });
    assert_eq!(index, json!({ "metadata": { "total_size": 4 * (30 + 6 + 6 + 3 + 18) }, "weight_map": map }));

    let before = bits(&state)?;
    Weights::open(file("whole.safetensors"))?.load_into(&state)?;
    Weights::open(folder)?.load_into(&state)?;
    assert_eq!(bits(&state)?, before);
    Ok(())
}

fn write_file(path: &Path, header: &serde_json::Value, data: &[u8]) {
    let header = header.to_string();
    fs::write(path, [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()).unwrap();
}

#[test]
fn a_header_is_not_trusted() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("bad.safetensors");
    refused(Weights::open(path), &["bad.safetensors", "cannot be read"]);
    refused(Weights::open(folder.path()), &["a folder with no model.safetensors"]);
    fs::write(path, "version https://git-lfs.github.com/spec/v1\n").unwrap();
    refused(Weights::open(path), &["not a safetensors file", "version https://git-lfs"]);
    fs::write(path, [&100_000_001u64.to_le_bytes()[..], b"{\"x\""].concat()).unwrap();
    refused(Weights::open(path), &["a header of 100000001 bytes", "limit of 100000000"]);

    let bytes =
        |shape: &[u64], start: u64, end: u64| json!({ "dtype": "U8", "shape": shape, "data_offsets": [start, end] });
    // These lengths add up to just under 2⁶⁴.
    let huge = (1 << 61) - 1;
    let many = (0..8).map(|at| (at.to_string(), bytes(&[huge], at * huge, (at + 1) * huge))).collect();
    for (header, words) in [
        (json!([]), "not a safetensors file"),
        (json!({ "x": bytes(&[1 << 40, 1 << 40], 0, 4) }), "overflow"),
        (json!({ "x": bytes(&[5], 0, 4) }), "invalid shape"),
        (json!({ "x": bytes(&[4], 1, 5) }), "invalid offset"),
        (json!({ "x": bytes(&[3], 0, 3) }), "its header says"),
        (json!({ "x": bytes(&[1 << 40], 0, 1 << 40) }), "cut short"),
        (serde_json::Value::Object(many), "cut short"),
    ] {
        write_file(path, &header, &[2; 4]);
        refused(Weights::open(path), &[words]);
    }
    let flags = json!({ "dtype": "BOOL", "shape": [4], "data_offsets": [0, 4] });
    write_file(path, &json!({ "flags": flags, "wide": bytes(&[0, 1 << 60], 4, 4) }), &[0, 1, 2, 255]);
    assert_eq!(Weights::open(path)?.tensor::<bool>(fast(), "flags")?.cast::<u8>()?.to_vec()?, [0, 1, 1, 1]);
    refused(Weights::open(path)?.tensor::<u8>(fast(), "wide"), &["elements in a tensor"]);
    Ok(())
}

#[test]
fn an_index_is_not_trusted() {
    let folder = tempfile::tempdir().unwrap();
    let index = &folder.path().join("model.safetensors.index.json");
    fs::copy(file("whole.safetensors"), folder.path().join("shard")).unwrap();
    for (map, words) in [
        (json!([]), "no object \"weight_map\""),
        (json!({ "0.weight": 7 }), "7 is not the name of a file"),
        (json!({ "0.weight": "../shard" }), "not the name of a file beside it"),
        (json!({ "0.weight": "gone" }), "gone\" cannot be read"),
        (json!({ "0.weight": "shard", "x": "shard" }), "shard\" lacks \"x\""),
    ] {
        fs::write(index, json!({ "weight_map": map }).to_string()).unwrap();
        refused(Weights::open(index), &[words]);
    }
    fs::write(index, "{").unwrap();
    refused(Weights::open(index), &["not an index of shards", "line 1"]);
}
