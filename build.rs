//! Compiles schemas/ and shaders/ into artifacts and launchers, and lists the tuning profiles and the rewrites.

use std::path::PathBuf;
use std::{env, fs};

/// The families that are Cargo features.
const OPTIONAL: [&str; 7] = ["linalg", "llm", "sequence", "rl", "image", "audio", "crypto"];

fn main() {
    let off = |family: &&str| env::var_os(format!("CARGO_FEATURE_{}", family.to_uppercase())).is_none();
    let build = vulkern_build::Build::new().built_in();
    OPTIONAL.into_iter().filter(off).fold(build, vulkern_build::Build::skip_family).run();

    let profiles = each_file("tuning", "json", |name, path| format!("({name:?}, include_str!({path:?})),"));
    write("profiles.rs", &format!("[{}]", profiles.concat()));

    let rules = "src/runtime/rewrite/rules";
    let modules = each_file(rules, "rs", |name, path| format!("#[path = {path:?}] mod {name};\n"));
    let list = each_file(rules, "rs", |name, _| format!("{name}::RULE,"));
    write("rewrites.rs", &format!("{}const RULES: [Rule; {}] = [{}];", modules.concat(), list.len(), list.concat()));
}

/// `line` of the name and the path of each file, in the order of the names.
fn each_file(folder: &str, extension: &str, line: impl Fn(&str, &PathBuf) -> String) -> Vec<String> {
    println!("cargo::rerun-if-changed={folder}");
    let entries = fs::read_dir(env::current_dir().unwrap().join(folder)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|own| own == extension));
    paths.sort();
    paths.iter().map(|path| line(&path.file_stem().unwrap().to_string_lossy(), path)).collect()
}

fn write(name: &str, text: &str) {
    fs::write(PathBuf::from(env::var_os("OUT_DIR").unwrap()).join(name), text).unwrap();
}
