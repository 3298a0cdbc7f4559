//! Compiles schemas/ and shaders/ into artifacts and launchers.

/// The families that are Cargo features.
const OPTIONAL: [&str; 6] = ["llm", "sequence", "rl", "image", "audio", "crypto"];

fn main() {
    let off = |family: &&str| std::env::var_os(format!("CARGO_FEATURE_{}", family.to_uppercase())).is_none();
    let build = vulkern_build::Build::new().built_in();
    OPTIONAL.into_iter().filter(off).fold(build, vulkern_build::Build::skip_family).run();
}
