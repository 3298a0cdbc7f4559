//! Compiles this crate's own schemas/ and shaders/.

fn main() {
    vulkern_build::Build::new().run();
}
