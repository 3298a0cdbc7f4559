//! What a build writes, and how little it compiles again.

use std::collections::BTreeSet;
use std::fs;

use sha2::{Digest, Sha256};

use crate::{INCLUDE_FILE, Package, SCHEMA, SCHEMA_FILE, SHADER, SHADER_FILE};

/// Two kernels in two families that share an include, each with two types and so four artifacts.
fn two_families() -> Package {
    let package = Package::new();
    package.write("schemas/extra/again.json", &SCHEMA.replace("math/", "extra/").replace("double", "again"));
    package.write("shaders/extra/again.comp", &SHADER.replace("twice(load_x(i))", "twice(twice(load_x(i)))"));
    package
}

/// The artifacts that a build calls for, and those that it compiled.
fn counts(package: &Package) -> (usize, usize) {
    let summary = package.build().unwrap();
    (summary.artifacts, summary.compiled)
}

fn generated(package: &Package) -> [String; 2] {
    package.build().unwrap();
    ["out/registry.rs", "out/launchers.rs"].map(|file| package.read(file))
}

#[test]
fn only_what_changed_is_compiled() {
    let package = two_families();
    assert_eq!(counts(&package), (8, 8));
    assert_eq!(counts(&package), (8, 0));
    assert_eq!(counts(package.edit(SHADER_FILE, "load_x(i)", "-load_x(i)")), (8, 4));
    assert_eq!(counts(package.edit(SHADER_FILE, "A comment", "Any comment")), (8, 0));
    assert_eq!(counts(package.edit(INCLUDE_FILE, "PLUS(x, x)", "2.0 * x")), (8, 8));
    assert_eq!(counts(package.edit(SCHEMA_FILE, r#""bf16""#, r#""bf16", "f16""#)), (10, 2));
    assert_eq!(fs::read_dir(package.path("out/spirv")).unwrap().count(), 10, "stale artifacts remain");
}

#[test]
fn a_failed_build_keeps_the_cache() {
    let package = two_families();
    assert_eq!(counts(&package), (8, 8));
    package.edit(SHADER_FILE, "load_x", "load_z").expect_error(SHADER_FILE, 7, "load_z");
    assert_eq!(counts(package.edit(SHADER_FILE, "load_z", "load_x")), (8, 0));
}

#[test]
fn each_digest_is_the_sha256_of_its_spirv() {
    let package = Package::new();
    let [registry, _] = generated(&package);
    let mut digests = BTreeSet::new();
    for entry in registry.split("/spirv/").skip(1) {
        // The text runs `FILE")), sha256: "DIGEST"`.
        let quoted: Vec<_> = entry.split('"').collect();
        let spirv = fs::read(package.path("out/spirv").join(quoted[0])).unwrap();
        assert_eq!(spirv[..4], 0x0723_0203u32.to_ne_bytes());
        assert_eq!(quoted[2], format!("{:x}", Sha256::digest(&spirv)));
        digests.insert(quoted[2]);
    }
    assert_eq!(digests.len(), 4, "plain and checked differ, for each type");
}

#[test]
fn another_folder_gives_the_same_output() {
    assert_eq!(generated(&two_families()), generated(&two_families()));
}

#[test]
fn crlf_and_a_byte_order_mark_change_nothing() {
    let windows = Package::new();
    for file in [SCHEMA_FILE, SHADER_FILE, INCLUDE_FILE] {
        windows.write(file, &format!("\u{feff}{}", windows.read(file).replace('\n', "\r\n")));
    }
    assert_eq!(generated(&windows), generated(&Package::new()));
}

#[test]
fn each_tier_and_type_is_a_variant() {
    let package = Package::new();
    let tiers = r#""tiers": { "subgroup": {}, "integer_dot": {}, "cooperative_matrix": { "types": { "T": ["bf16"] } },
        "cooperative_matrix2": { "types": { "T": ["f16"] } } }, "params""#;
    assert_eq!(counts(package.edit(SCHEMA_FILE, r#""params""#, tiers)), (2 * (3 * 2 + 2), 16));
}

#[test]
fn a_skipped_family_is_not_even_read() {
    let package = two_families();
    package.write("schemas/extra/broken.json", "{");
    assert_eq!(package.settings().skip_family("extra").try_run().unwrap().compiled, 4);
    let launchers = package.read("out/launchers.rs");
    assert!(launchers.contains("pub struct Double") && !launchers.contains("Again"));
    package.expect_error("schemas/extra/broken.json", 1, "EOF");
}
