//! Compiles schemas/ and shaders/ into artifacts and launchers.

fn main() {
    vulkern_build::Build::new().built_in().run();
}
