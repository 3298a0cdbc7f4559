//! Bad shaders and bad bindings.

use vulkern::wgsl::{Bindings, Module};
use vulkern::{Device, Error, Mode, Result, Tensor};

use super::{SCALE, compile, vector};
use crate::common::{both_modes, options};

#[test]
fn an_error_comes_with_its_line() {
    for statement in ["y = missing;", "y = 1.0 +;", "y = vec2f();", "x = 1.0;"] {
        let source = format!(
            "@group(0) @binding(0) var<storage, read_write> y: f32;
            @group(0) @binding(1) var<uniform> x: f32;
            @compute @workgroup_size(1) fn main() {{
                y = 0.0;
                {statement}
            }}"
        );
        match Module::new(&source) {
            Err(Error::Shader { line: Some(5), message, .. }) if message.contains(statement) => {}
            other => panic!("{statement} gave {other:?}"),
        }
    }
}

#[test]
fn bad_bindings_are_refused_before_any_launch() -> Result<()> {
    let device = &Device::with_options(options(Mode::Fast))?;
    let scale = compile(device, SCALE)?;
    let quads = compile(device, &SCALE.replace("array<f32>", "array<vec4f>"))?;
    let (x, y) = (vector(device, &[1.0f32; 6])?, vector(device, &[9.0f32; 6])?);
    let (integers, empty) = (vector(device, &[1i32; 6])?, x.narrow(0, 0, 0)?);
    let (repeated, foreign) = (y.narrow(0, 0, 1)?.expand([6])?, vector(both_modes()[1], &[1.0f32; 6])?);
    let with_x = |x: &Tensor<f32>| scale.bindings().tensor("x", x).value("factor", &1.0f32);
    let with_y = || scale.bindings().tensor("y", &y);
    let cases: [(Bindings, &str); 12] = [
        (with_x(&x), "`y` (group 0, binding 1) is not bound"),
        (with_x(&x).tensor("y", &y).tensor(1, &y), "`y` (group 0, binding 1) is bound twice"),
        (with_x(&x).tensor("y", &y).tensor("z", &y), "no binding `z`"),
        (with_x(&x).tensor("y", &y).tensor(2, &y), "no binding 2 in group 0"),
        (with_x(&x).tensor("y", &integers), "holds f32, and was given i32"),
        (with_x(&x).value("y", &1.0f32), "is written, so it takes a tensor"),
        (with_x(&y).tensor("y", &y), "overlaps `y`"),
        (with_x(&x).tensor("y", &repeated), "no element repeats"),
        (with_x(&foreign).tensor("y", &y), "another device"),
        (with_x(&empty).tensor("y", &y), "one or more elements of 4 bytes, and was given 0 bytes"),
        (with_y().tensor("x", &x).tensor("factor", &x), "takes 4 bytes, and was given 24 bytes"),
        (quads.bindings().tensor("x", &x).tensor("y", &y).value("factor", &1.0f32), "elements of 16 bytes"),
    ];
    device.synchronize()?;
    let before = device.statistics().dispatches;
    for (bindings, expected) in cases {
        let message = bindings.launch([1, 1, 1]).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    assert!(matches!(with_x(&x).tensor("y", &y).launch([1, usize::MAX, 1]), Err(Error::Limit { .. })));
    with_x(&x).tensor("y", &y).launch([1, 0, 1])?;
    assert_eq!(y.to_vec()?, [9.0; 6]);
    assert_eq!(device.statistics().dispatches, before);
    Ok(())
}

#[test]
fn what_the_device_cannot_run_is_refused() -> Result<()> {
    let device = both_modes()[1];
    let message = Module::new(SCALE)?.kernel(device, "mian", &[]).unwrap_err().to_string();
    assert_eq!(message, r#"wgsl: expected `entry_point` to be one of ["main"], got "mian""#);

    let sized = Module::new(
        "override LANES = 1u; override WORDS = 1u;
        var<workgroup> words: array<u32, WORDS>;
        @compute @workgroup_size(LANES, 64) fn main() { words[0] = 1u; }",
    )?;
    sized.kernel(device, "main", &[])?.bindings().launch([1, 1, 1])?;
    for too_much in [("LANES", 1024.0), ("WORDS", 1e6)] {
        assert!(matches!(sized.kernel(device, "main", &[too_much]), Err(Error::Limit { .. })), "{too_much:?}");
    }
    for impossible in [("LANES", 0.0), ("WORDS", 0.0), ("WORDS", 4e9), ("WORDS", -1.0)] {
        assert!(sized.kernel(device, "main", &[impossible]).is_err(), "{impossible:?}");
    }
    let roomy = "@compute @workgroup_size(1) fn main() { var own: array<f32, 10000000>; own[1] = 1.0; }";
    assert!(matches!(compile(device, roomy), Err(Error::Limit { .. })));
    let texture = "@group(0) @binding(0) var t: texture_2d<f32>;
        @compute @workgroup_size(1) fn main() { let size = textureDimensions(t); }";
    assert!(matches!(compile(device, texture), Err(Error::Unsupported { .. })));
    device.synchronize()
}
