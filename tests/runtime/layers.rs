//! Imports run one way: between the crate's modules, between the runtime's stages, and among the files of a folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::common::skip;

const CRATE: &[&str] = &[
    "error", "abi", "vulkan", "kernel", "tuning", "runtime", "tensor", "kernels", "ops", "open", "interop", "custom",
    "wgsl", "nn", "optim", "io", "models", "onnx",
];
const RUNTIME: [&str; 10] =
    ["memory", "pipelines", "command", "faults", "record", "launch", "rewrite", "lower", "plan", "device"];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let is_source = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "rs");
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).filter(is_source).collect()
}

/// The names that follow `prefix` outside comments and tests, or stand first in the braces after it.
fn names_after(path: &Path, prefix: &str) -> BTreeSet<String> {
    let text = std::fs::read_to_string(path).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {").filter(|line| !line.trim().starts_with("//"));
    let code: String = lines.collect();
    let name = |text: &str| text.trim().chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
    let uses = code.split(prefix).skip(1).map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').map(name).collect(),
        None => vec![name(rest)],
    });
    uses.flatten().collect()
}

fn expect_order(folder: &str, prefix: &str, order: &[&str]) {
    for (at, layer) in order.iter().enumerate() {
        for path in sources(&Path::new(folder).join(layer)) {
            let names = names_after(&path, prefix);
            let later = order[at + 1..].iter().find(|later| names.contains(**later));
            assert!(later.is_none(), "{path:?} uses {later:?}, which comes after `{layer}`");
        }
    }
}

fn has_sources() -> bool {
    if !Path::new("src").exists() {
        skip("a bundle has no sources");
    }
    Path::new("src").exists()
}

#[test]
fn each_layer_uses_only_earlier_ones() {
    if has_sources() {
        expect_order("src", "crate::", CRATE);
        expect_order("src/runtime", "crate::runtime::", &RUNTIME);
        expect_order(
            "src/ops",
            "crate::ops::",
            &["tensor", "nn", "linalg", "image", "audio", "sequence", "rl", "llm", "crypto"],
        );
        for entry in Path::new("src/runtime").read_dir().unwrap() {
            let name = entry.unwrap().file_name();
            assert!(
                name == "mod.rs" || RUNTIME.contains(&name.to_str().unwrap()),
                "{name:?} has no place in the order"
            );
        }
    }
}

#[test]
fn only_the_wrappers_and_interop_use_ash() {
    let files = if has_sources() { sources("src".as_ref()) } else { Vec::new() };
    let may = |path: &PathBuf| ["src/vulkan", "src/interop"].iter().any(|folder| path.starts_with(folder));
    for path in files.iter().filter(|path| !may(path)) {
        assert!([" ash::", "(ash::"].iter().all(|prefix| names_after(path, prefix).is_empty()), "{path:?} uses ash");
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let siblings = |path: &PathBuf| {
        names_after(path, "super::").into_iter().map(|name| path.with_file_name(name + ".rs")).collect()
    };
    let files = if has_sources() { sources("src".as_ref()) } else { Vec::new() };
    let mut imports: BTreeMap<PathBuf, Vec<PathBuf>> =
        files.iter().map(|path| (path.clone(), siblings(path))).collect();
    while let Some(leaf) = imports.iter().find(|(_, used)| used.iter().all(|used| !imports.contains_key(used))) {
        imports.remove(&leaf.0.clone());
    }
    assert!(imports.is_empty(), "these are in a circle, or import one: {:#?}", imports.keys());
}

#[test]
fn no_test_profiles_a_shared_device() {
    let files = if has_sources() { sources("tests".as_ref()) } else { Vec::new() };
    for path in files.iter().filter(|path| !path.starts_with("tests/common") && !path.ends_with("layers.rs")) {
        let text = std::fs::read_to_string(path).unwrap();
        assert!(!text.contains(".profile(|"), "{path:?} must call `profiled`");
        let has_static = text.lines().any(|line| line.contains("static DEVICE") || line.contains("LazyLock<Device>"));
        assert!(
            !has_static || text.contains("share(") || text.contains("share)"),
            "{path:?} must `share` its static devices"
        );
    }
}
