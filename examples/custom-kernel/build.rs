fn main() {
    vulkern_build::Build::new().run();
}
