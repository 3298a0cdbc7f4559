//! WGSL kernels among built-in ops: order, graphs, views and gradients.

use vulkern::wgsl::Module;
use vulkern::{Device, Mode, Result, Tensor};

use super::{SCALE, compile, vector};
use crate::common::{both_modes, devices, on, options, profiled};

#[test]
fn a_chain_replays_between_built_in_ops() {
    const STEPS: usize = 6;
    let (width, rows) = (1000, 300);
    let module = Module::new(include_str!("chain.wgsl")).unwrap();
    assert_eq!(module.entry_points().collect::<Vec<_>>(), ["find_peak", "multiply", "append"]);
    let mut random = fastrand::Rng::with_seed(7);
    let bytes: Vec<u8> = (0..rows * width).map(|_| random.u8(..)).collect();
    // Each token is whole numbers times a power of two, with a peak of 64, so that all arithmetic is exact.
    let tokens: Vec<Vec<i32>> = (0..STEPS)
        .map(|step| (0..width).map(|i| if i == 150 * step { -64 } else { random.i32(-63..64) }).collect())
        .collect();

    on(devices(), |device| {
        let find_peak = module.kernel(device, "find_peak", &[("LANES", 128.0)])?;
        let (multiply, append) = (module.kernel(device, "multiply", &[])?, module.kernel(device, "append", &[])?);
        assert_eq!(find_peak.workgroup_size(), [128, 1, 1]);
        let (weights, input) = (vector(device, &bytes)?, Tensor::<f32>::zeros(device, [width])?);
        let (position, cache) = (vector(device, &[0u32])?, Tensor::<f32>::zeros(device, [STEPS, rows])?);
        let step = || {
            let (x, groups) = (input.mul(2.0)?, [rows.div_ceil(32), 1, 1]);
            let (peak, sums) = (Tensor::<f32>::empty(device, [])?, Tensor::<i32>::empty(device, [rows])?);
            find_peak.bindings().tensor("x", &x).tensor("peak", &peak).launch([1, 1, 1])?;
            multiply.bindings().tensor(0, &x).tensor(1, &peak).tensor(2, &weights).tensor(3, &sums).launch(groups)?;
            let bindings = append.bindings().tensor("sums", &sums).tensor("peak", &peak);
            bindings.tensor((1, 0), &position).tensor((1, 1), &cache).launch(groups)?;
            position.copy_from(&position.add(1)?)?;
            cache.neg()
        };
        let graph = device.capture(step)?;
        let mut expected = vec![0.0; STEPS * rows];
        for (at, token) in tokens.iter().enumerate() {
            input.write(&token.iter().map(|&value| (value << at) as f32).collect::<Vec<_>>())?;
            let got = if at == 2 { step()? } else { graph.replay().map(|()| graph.output().clone())? };
            for (row, weights) in bytes.chunks(width).enumerate() {
                let sum: i32 = weights.iter().zip(token).map(|(&weight, value)| i32::from(weight as i8) * value).sum();
                expected[at * rows + row] = -(sum << (at + 1)) as f32;
            }
            assert_eq!(got.to_vec()?, expected, "step {at}");
        }
        Ok(())
    });
}

#[test]
fn barriers_follow_what_is_used_and_not_what_is_declared() -> Result<()> {
    let device = &Device::with_options(options(Mode::Fast))?;
    let (scale, factor) = (compile(device, SCALE)?, vector(device, &[2.0f32])?);
    let [x, y, z] = [(); 3].map(|()| vector(device, &[1.0f32; 8]).unwrap());
    let barriers = |pairs: [(&Tensor<f32>, &Tensor<f32>); 2]| {
        device.synchronize()?;
        let before = device.statistics().barriers;
        for (x, y) in pairs {
            scale.bindings().tensor("x", x).tensor("y", y).tensor("factor", &factor).launch([1, 1, 1])?;
        }
        device.synchronize().map(|()| device.statistics().barriers - before)
    };
    assert_eq!(barriers([(&x, &y), (&x, &z)])?, 0);
    assert_eq!(barriers([(&x, &y), (&y, &z)])?, 1);
    assert_eq!(barriers([(&x, &y), (&z, &x)])?, 1);
    assert_eq!(x.to_vec()?, [8.0; 8]);
    Ok(())
}

#[test]
fn a_long_graph_outlives_its_kernel_and_is_profiled() {
    // A profile times every thread, so the devices are its own.
    on(&[Mode::Audit, Mode::Fast].map(|mode| Device::with_options(options(mode)).unwrap()), |device| {
        let x = vector(device, &[3.0f32; 8])?;
        let scale = compile(device, SCALE)?;
        let graph = device.capture(|| {
            (0..201).try_fold(x.clone(), |x, _| {
                let y = Tensor::empty(device, [8])?;
                scale.bindings().tensor("x", &x).tensor("y", &y).value("factor", &-1.0f32).launch([1, 1, 1]).map(|()| y)
            })
        })?;
        drop(scale);
        graph.replay()?;
        assert_eq!(graph.output().to_vec()?, [-3.0; 8]);
        x.write(&[5.0; 8])?;
        let (_, profile) = profiled(device, || graph.replay())?;
        assert_eq!(graph.output().to_vec()?, [-5.0; 8]);
        assert_eq!(profile.spans().iter().filter(|span| (span.op, span.kernel) == ("main", "wgsl")).count(), 201);
        Ok(())
    });
}

#[test]
fn views_are_read_and_written_in_place() {
    on(both_modes(), |device| {
        let scale = compile(device, SCALE)?;
        let x = Tensor::from_slice(device, &[1.0f32, 2.0, 3.0, 4.0], [2, 2])?.transpose(0, 1)?;
        // Unaligned, and aligned for any descriptor.
        for start in [1, 64] {
            let whole = Tensor::<f32>::zeros(device, [80])?;
            let y = whole.narrow(0, start, 4)?;
            let graph = device.capture(|| {
                scale.bindings().tensor("x", &x).tensor("y", &y).value("factor", &2.0f32).launch([1, 1, 1])
            })?;
            graph.replay()?;
            let mut expected = [0.0; 80];
            expected[start..start + 4].copy_from_slice(&[2.0, 6.0, 4.0, 8.0]);
            assert_eq!(whole.to_vec()?, expected);
        }
        let y = Tensor::<f32>::empty(device, [2, 2])?;
        scale.bindings().tensor("x", &x).tensor("y", &y.transpose(0, 1)?).value("factor", &1.0f32).launch([1, 1, 1])?;
        assert_eq!(y.to_vec()?, [1.0, 2.0, 3.0, 4.0]);
        Ok(())
    });
}

#[test]
fn a_kernel_can_be_given_a_gradient() {
    on(both_modes(), |device| {
        let scale = compile(device, SCALE)?;
        let triple = move |x: &Tensor<f32>| {
            let y = Tensor::<f32>::empty(x.device(), x.shape())?;
            scale.bindings().tensor("x", x).tensor("y", &y).value("factor", &3.0f32).launch([1, 1, 1]).map(|()| y)
        };
        let x = vector(device, &[1.0f32, 2.0])?.requires_grad();
        assert!(matches!(triple(&x), Err(vulkern::Error::Gradient { .. })));
        let y = triple(&x.detach())?.with_backward("triple", [&x], move |dy, _| Ok([Some(triple(&dy)?)]));
        assert_eq!(y.sum(..)?.backward()?.get(&x).unwrap().to_vec()?, [3.0, 3.0]);
        Ok(())
    });
}
