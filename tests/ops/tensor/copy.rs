//! Copies between layouts and types.

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    contiguous: |x| x.transpose(0, 1)?.contiguous();
    cast: |x| x.cast::<f32>();
}

fn check_cast<T: Value, U: Value>(device: &Device, layout: Layout) -> Result<()> {
    let x = Array::new(&[3, 3], [0.0, 1.0, 2.75, 0.5, 7.0, 100.0, 127.0, 200.0, 255.0]).map(|x| T::narrow(x).widen());
    let got = x.upload::<T>(device, layout)?.cast::<U>()?;
    expect(&format!("cast from {layout:?} {}", T::DTYPE), &got, &x.map(|x| U::narrow(x).widen()), Tolerance::Exact)
}

#[test]
fn every_type_casts_to_every_other() {
    let [audit, fast] = both_modes();
    on([audit], |device| {
        each_type!(T in [f32, f16, u8] => {
            each_type!(U in [i32, bf16, bool] => check_cast::<T, U>(device, Layout::Strided)?)
        });
        Ok(())
    });
    on([fast], |device| {
        each_type!(T in [f32, f16, bf16, i32, u32, u8, bool] => {
            each_type!(U in [f32, f16, bf16, i32, u32, u8, bool] => check_cast::<T, U>(device, Layout::Contiguous)?)
        });
        Ok(())
    });
}

#[test]
fn floats_round_to_nearest_even() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut values = vec![1.0007, 65_519.0, 65_520.0, 3e-8, 2.9e-8, f32::MAX, f32::NAN, f32::NEG_INFINITY];
    // Few bits in the mantissa make many ties.
    values.extend((0..4001).map(|_| f32::from_bits(rng.u32(100..145) << 23 | rng.u32(..) & 0x807f_f001)));
    let x = Array::new(&[values.len()], values.iter().map(|&x| x.into()));
    on(both_modes(), |device| {
        let input = x.upload::<f32>(device, Layout::Contiguous)?;
        assert_eq!(input.cast::<f16>()?.to_vec()?[0].widen(), 1.000_976_562_5);
        expect("cast", &input.cast::<f16>()?, &x.map(|x| f16::from_f32(x as f32).into()), Tolerance::Exact)?;
        expect("cast", &input.cast::<bf16>()?, &x.map(|x| bf16::from_f32(x as f32).into()), Tolerance::Exact)
    });
}

#[test]
fn every_f16_widens_exactly() {
    let x = Array::new(&[1 << 16], (0..=u16::MAX).map(|bits| f16::from_bits(bits).into()));
    on(both_modes(), |device| {
        expect("cast", &x.upload::<f16>(device, Layout::Contiguous)?.cast::<f32>()?, &x, Tolerance::Exact)
    });
}

#[test]
fn floats_saturate_and_integers_wrap() {
    on(both_modes(), |device| {
        let values = [f32::NAN, 1e20, -1e20, -2.75, 3e9, -0.0, 0.25];
        let x = Tensor::from_slice(device, &values, [7])?;
        assert_eq!(x.cast::<i32>()?.to_vec()?, values.map(|x| x as i32));
        assert_eq!(x.cast::<u32>()?.to_vec()?, values.map(|x| x as u32));
        assert_eq!(x.cast::<bool>()?.to_vec()?, values.map(|x| x != 0.0));
        let values = [-1, 256, 16_777_217];
        let x = Tensor::from_slice(device, &values, [3])?;
        assert_eq!(x.cast::<u32>()?.to_vec()?, values.map(|x| x as u32));
        assert_eq!(x.cast::<u8>()?.to_vec()?, values.map(|x| x as u8));
        assert_eq!(x.cast::<bool>()?.to_vec()?, [true; 3]);
        Ok(())
    });
}

#[test]
fn transposing_copies_match_indexing() {
    let mut rng = fastrand::Rng::with_seed(5);
    let problems: [(&[usize], &[usize]); 6] = [
        (&[16, 16], &[1, 0]),
        (&[15, 33], &[1, 0]),
        (&[63, 65], &[1, 0]),
        (&[128, 68], &[1, 0]),
        (&[3, 31, 17], &[0, 2, 1]),
        (&[17, 2, 3, 33], &[3, 2, 1, 0]),
    ];
    for (turn, (shape, axes)) in problems.into_iter().enumerate() {
        let (x, order) = (Array::whole(&mut rng, shape, 256), axes.iter().map(|&axis| axis as isize));
        on(both_modes(), |device| {
            each_type!(T in [u8, f16, i32] => {
                let view = x.upload::<T>(device, Layout::ALL[turn % 2])?.permute(order.clone().collect::<Vec<_>>())?;
                let copy = view.contiguous()?;
                assert!(copy.is_contiguous());
                expect(&format!("{shape:?} as {axes:?}"), &copy, &x.permute(axes), Tolerance::Exact)?;
            });
            Ok(())
        });
    }
}

#[test]
fn a_misaligned_view_leaves_its_neighbours() {
    on(both_modes(), |device| {
        let x = vector::<f16>(device, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0])?;
        let part = x.narrow(0, 1, 3)?;
        let doubled = part.mul(2)?;
        expect_values(&doubled, &[2.0, 4.0, 6.0])?;
        part.copy_from(&doubled)?;
        expect_values(&x, &[0.0, 2.0, 4.0, 6.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0])
    });
}

#[test]
fn copy_from_broadcasts_and_may_overlap() {
    on(both_modes(), |device| {
        let x = Tensor::from_slice(device, &[1u8, 2, 3, 4, 5, 6], [2, 3])?;
        x.narrow(1, 1, 2)?.copy_from(&x.narrow(1, 0, 2)?)?;
        assert_eq!(x.to_vec()?, [1, 1, 2, 4, 4, 5]);
        x.slice(1, .., 2)?.copy_from(&Tensor::from_slice(device, &[8, 9], [2])?)?;
        assert_eq!(x.to_vec()?, [8, 1, 9, 8, 4, 9]);
        Ok(())
    });
}

#[test]
fn bad_copies_are_refused() -> Result<()> {
    refused!(ones([2]).copy_from(&ones([3])), Shape, "copy_from");
    refused!(ones([2]).copy_from(&elsewhere([2])), WrongDevice, "copy_from");
    refused!(ones([1]).expand([2])?.copy_from(&ones([2])), Argument, "copy_from");
    refused!(ones([2]).copy_from(&ones([2]).requires_grad()), Gradient, "copy_from");
    Ok(())
}
