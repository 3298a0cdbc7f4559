//! The command, run as a user would.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

/// Whether it succeeded, and all that it printed. A bundle names its own copy of the command in `VULKERN_TEST_CLI`.
fn vulkern_with(variables: &[(&str, &str)], arguments: &[&str]) -> (bool, String) {
    let program = std::env::var_os("VULKERN_TEST_CLI").unwrap_or(env!("CARGO_BIN_EXE_vulkern").into());
    let output = Command::new(program).args(arguments).envs(variables.iter().copied()).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn succeeds(arguments: &[&str]) -> String {
    let (success, text) = vulkern_with(&[], arguments);
    assert!(success, "{text}");
    text
}

#[track_caller]
fn fails(arguments: &[&str], expected: &str) {
    let (success, text) = vulkern_with(&[], arguments);
    assert!(!success && text.contains(expected), "{text}");
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn export() -> (TempDir, Value) {
    let dir = TempDir::new().unwrap();
    succeeds(&["export", text(dir.path())]);
    let manifest = serde_json::from_slice(&fs::read(dir.path().join("manifest.json")).unwrap()).unwrap();
    (dir, manifest)
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn files(dir: &TempDir) -> Vec<PathBuf> {
    fs::read_dir(dir.path().join("spirv")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn info_names_the_chosen_device_and_why() {
    let device = vulkern::Device::new().unwrap();
    let (info, report) = (device.info(), succeeds(&["info"]));
    assert!(report.contains(&format!("device {}: {}", info.index, info.name)), "{report}");
    assert!(report.contains(&format!("chosen: device {}, because it", info.index)), "{report}");

    let index = info.index.to_string();
    let (_, report) = vulkern_with(&[("VULKERN_DEVICE", &index), ("VULKERN_DISABLE", "subgroup")], &["info"]);
    assert!(report.contains("match for VULKERN_DEVICE") && report.ends_with("tiers in use  baseline\n"), "{report}");
    let (success, report) = vulkern_with(&[("VULKERN_DEVICE", "no such name")], &["info"]);
    assert!(!success && report.contains("is not the device asked for"), "{report}");
}

#[test]
fn kernels_are_listed_as_text_and_as_json() {
    let manifest: Value = serde_json::from_str(&succeeds(&["kernels", "--json", "softmax"])).unwrap();
    assert_eq!(manifest["format"], json!(1));
    assert!(each(&manifest["kernels"]).all(|kernel| kernel["name"].as_str().unwrap().contains("softmax")));
    let variant = &each(&manifest["kernels"]).find(|kernel| kernel["name"] == "softmax").unwrap()["variants"][0];
    let listing = succeeds(&["kernels"]);
    assert!(each(&variant["features"]).any(|feature| feature == "computeFullSubgroups"));
    for expected in [variant["checked"]["sha256"].as_str().unwrap(), "\nmatmul: ", "covers all", "cooperativeMatrix"] {
        assert!(listing.contains(expected), "{expected}");
    }
    fails(&["kernels", "no such kernel"], "no kernel's name contains");
}

#[test]
fn verify_names_a_file_that_is_changed_missing_or_extra() {
    let (dir, _) = export();
    let verify = ["verify", text(dir.path())];
    let artifact = files(&dir).swap_remove(0);
    for path in [&artifact, &dir.path().join("manifest.json")] {
        succeeds(&verify);
        let mut bytes = fs::read(path).unwrap();
        bytes[100] ^= 1;
        fs::write(path, &bytes).unwrap();
        fails(&verify, &format!("{} does not match", path.display()));
        bytes[100] ^= 1;
        fs::write(path, &bytes).unwrap();
    }
    fs::rename(&artifact, dir.path().join("spirv/stray.spv")).unwrap();
    fails(&verify, text(&artifact));
    fails(&verify, "stray.spv is not in the manifest");
}

#[test]
fn a_manifest_of_a_later_format_or_with_other_paths_is_refused() {
    let (dir, manifest) = export();
    let changes = [
        ("/format", json!(2), "has format 2"),
        ("/kernels/0/variants/0/plain/file", json!("spirv/../other.spv"), "no artifact in spirv/"),
    ];
    for (pointer, value, expected) in changes {
        let mut changed = manifest.clone();
        *changed.pointer_mut(pointer).unwrap() = value;
        let seal = format!("{:x}  manifest.json\n", Sha256::digest(changed.to_string()));
        fs::write(dir.path().join("manifest.json"), changed.to_string()).unwrap();
        fs::write(dir.path().join("manifest.json.sha256"), seal).unwrap();
        fails(&["verify", text(dir.path())], expected);
        fails(&["export", text(dir.path())], expected);
    }
}

#[test]
fn export_writes_over_an_earlier_export_and_nothing_else() {
    let (dir, _) = export();
    let before = fs::read(dir.path().join("manifest.json")).unwrap();
    let notes = dir.path().join("notes");
    fs::write(&notes, "mine").unwrap();
    fs::write(&files(&dir)[0], "damaged").unwrap();
    succeeds(&["export", text(dir.path())]);
    succeeds(&["verify", text(dir.path())]);
    assert!(notes.exists() && fs::read(dir.path().join("manifest.json")).unwrap() == before);

    fs::write(dir.path().join("manifest.json"), "{}").unwrap();
    fails(&["export", text(dir.path())], "neither empty nor an earlier export");
    assert_eq!(fs::read(dir.path().join("manifest.json")).unwrap(), b"{}");
}

/// The offsets of the fields of `vk_Push` and `vk_Args`, and the ids of the specialisation constants, by name.
fn declared(spirv: &[u8]) -> HashMap<String, u32> {
    let words: Vec<u32> = spirv.chunks(4).map(|word| u32::from_ne_bytes(word.try_into().unwrap())).collect();
    let string = |words: &[u32]| -> String {
        words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).map(char::from).collect()
    };
    let mut rest = &words[5..];
    let mut names = HashMap::new();
    let mut members = HashMap::new();
    let mut found = HashMap::new();
    while let Some(instruction) = rest.first().and_then(|first| rest.split_off(..(first >> 16) as usize)) {
        // OpName, OpMemberName, OpDecorate with SpecId, and OpMemberDecorate with Offset.
        match (instruction[0] & 0xffff, &instruction[1..]) {
            // A shader may give a constant further names.
            (5, [id, name @ ..]) => _ = names.entry(*id).or_insert_with(|| string(name)),
            (6, [id, member, name @ ..]) => drop(members.insert((*id, *member), string(name))),
            (71, [id, 1, constant]) => found.extend(names.get(id).map(|name| (name.clone(), *constant))),
            (72, [id, member, 35, offset]) if ["vk_Push", "vk_Args"].contains(&names[id].as_str()) => {
                found.insert(members[&(*id, *member)].clone(), *offset);
            }
            _ => {}
        }
    }
    found
}

#[test]
fn the_manifest_has_the_layout_that_the_spirv_declares() {
    let (dir, manifest) = export();
    for kernel in each(&manifest["kernels"]) {
        let declared =
            declared(&fs::read(dir.path().join(kernel["variants"][0]["checked"]["file"].as_str().unwrap())).unwrap());
        let name = |entry: &Value| entry["name"].as_str().unwrap().to_owned();
        let buffers = each(&kernel["buffers"]).map(|buffer| (format!("vk_at_{}", name(buffer)), buffer));
        for (field, entry) in buffers.chain(each(&kernel["params"]).map(|param| (name(param), param))) {
            assert_eq!(entry["offset"], declared[&field], "{} {field}", kernel["name"]);
        }
        for constant in each(&kernel["constants"]) {
            let id = declared.get(&name(constant)).or(declared.get(&format!("VK_{}", name(constant))));
            assert_eq!(constant["id"], json!(id), "{} {constant}", kernel["name"]);
        }
    }
}

#[test]
fn every_artifact_passes_spirv_val() {
    // The Vulkan SDK and conda-forge both have it beside shaderc.
    let beside = std::env::var_os("SHADERC_LIB_DIR").map(|lib| Path::new(&lib).join("../bin/spirv-val"));
    let program = beside.filter(|path| path.exists()).unwrap_or("spirv-val".into());
    if Command::new(&program).arg("--version").output().is_err() {
        assert!(std::env::var_os("VULKERN_TEST_SKIPS").is_none(), "spirv-val is not installed");
        let _ = std::io::Write::write_all(&mut std::io::stderr(), b"skipped: spirv-val is not installed\n");
        return;
    }
    let (dir, manifest) = export();
    let files = files(&dir);
    assert_eq!(files.len(), 2 * each(&manifest["kernels"]).flat_map(|kernel| each(&kernel["variants"])).count());
    for file in files {
        let output = Command::new(&program).args(["--target-env", "vulkan1.3"]).arg(&file).output().unwrap();
        assert!(output.status.success(), "{}: {}", file.display(), String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn tune_refuses_a_cache_that_it_cannot_write_before_it_starts() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (success, report) = vulkern_with(&[("VULKERN_CACHE_DIR", text(file.path()))], &["tune"]);
    assert!(!success && report.contains("cannot be written") && !report.contains("starting from"), "{report}");
}

#[test]
fn a_tuning_is_saved_and_loaded_and_a_damaged_or_foreign_one_ignored() {
    let folder = TempDir::new().unwrap();
    let run = |arguments: &[&str]| {
        let (success, report) = vulkern_with(&[("VULKERN_CACHE_DIR", text(folder.path()))], arguments);
        assert!(success, "{report}");
        report
    };
    let tuning = |report: &str| report.lines().find(|line| line.starts_with("  tuning")).unwrap().to_owned();
    let built_in = tuning(&run(&["info"]));
    let report = run(&["tune", "--from", "portable", "--seconds", "0"]);
    let path = report.lines().find_map(|line| line.strip_prefix("saved ")).unwrap();
    let tuned = tuning(&run(&["info"]));
    assert!(tuned.contains(path) && tuned.rsplit(' ').next() != built_in.rsplit(' ').next(), "{tuned}");

    let saved = fs::read_to_string(path).unwrap();
    for (content, why) in [
        (saved[..100].to_owned(), "is damaged"),
        (saved.replace("\"max_gemv_k\": 4", "\"max_gemv_k\": 0"), "its checksum differs"),
        (saved.replace("\"driver\": \"", "\"driver\": \"another "), "was made for"),
        (saved.replace("\"format\": 1", "\"format\": 2"), "has format 2"),
    ] {
        fs::write(path, content).unwrap();
        let report = run(&["info"]);
        assert!(
            tuning(&report) == built_in && report.contains("warning: ignoring") && report.contains(why),
            "{report}"
        );
    }
    fails(&["tune", "--from", "no such profile"], "cautious");
}

#[test]
fn compile_lists_the_pipelines_of_a_job() {
    let report = succeeds(&["compile", "rmsnorm", "--dtype", "f32"]);
    assert!(report.contains("\nlayer_norm_backward ") && report.ends_with("\npassed\n"), "{report}");
    fails(&["compile", "no such job"], "no job's name");
}

#[test]
fn the_selftest_passes() {
    // A software device would compile the whole of it for minutes.
    let whole = vulkern::Device::new().unwrap().info().kind != vulkern::DeviceKind::Software;
    let report = succeeds(&["selftest", if whole { "" } else { "softmax" }]);
    assert!(report.contains("softmax           f32   ok") && report.ends_with("\npassed\n"), "{report}");
    assert!(!report.contains("no case reached"), "{report}");

    let (success, report) = vulkern_with(&[("VULKERN_DISABLE", "subgroup")], &["selftest", "cumsum"]);
    assert!(success && report.contains("no faster tier"), "{report}");
    fails(&["selftest", "no such case"], "there are reduce, softmax");
}
