//! Moving elements between the host and a tensor.

use crate::harness::*;

#[test]
fn every_type_comes_back_as_written() {
    let mut rng = fastrand::Rng::with_seed(7);
    for shape in [&[][..], &[2, 0], &[3, 5], &[257, 131]] {
        let (first, second) = (Array::whole(&mut rng, shape, 256), Array::whole(&mut rng, shape, 2));
        on(both_modes(), |device| {
            for layout in Layout::ALL {
                each_type!(T in [f32, f16, bf16, i32, u32, u8, bool] => {
                    let x = first.upload::<T>(device, layout)?;
                    expect(&format!("{layout:?} upload"), &x, &first, Tolerance::Exact)?;
                    x.write(&second.values.iter().map(|&value| T::narrow(value)).collect::<Vec<_>>())?;
                    expect(&format!("{layout:?} write"), &x, &second, Tolerance::Exact)?;
                });
            }
            Ok(())
        });
    }
}

#[test]
fn a_write_follows_earlier_work_and_leaves_its_neighbours() {
    on(both_modes(), |device| {
        let x = Tensor::from_slice(device, &[1u8, 2, 3, 4, 5], [5])?;
        let before = x.cast::<i32>()?;
        x.narrow(0, 1, 2)?.write(&[8, 9])?;
        assert_eq!((before.to_vec()?, x.to_vec()?), (vec![1, 2, 3, 4, 5], vec![1, 8, 9, 4, 5]));
        assert_eq!(x.narrow(0, 3, 1)?.item()?, 4);
        Ok(())
    });
}

/// More pieces than the host copies at once, the last one short, from an odd offset.
#[test]
fn a_large_transfer_keeps_its_order() -> Result<()> {
    let data = (0..251).collect::<Vec<u8>>().repeat(580_000);
    let x = Tensor::from_slice(both_modes()[1], &data, [data.len()])?;
    let tail = x.narrow(0, 3, data.len() - 3)?;
    assert!(tail.to_vec()? == data[3..]);
    tail.write(&data[..data.len() - 3])?;
    let moved = x.to_vec()?;
    assert!(moved[..3] == data[..3] && moved[3..] == data[..data.len() - 3]);
    Ok(())
}

#[test]
fn wrong_lengths_are_refused() -> Result<()> {
    refused!(Tensor::from_slice(both_modes()[0], &[1, 2, 3], [2, 2]), Shape, "from_slice");
    refused!(ones([2]).write(&[1.0]), Shape, "write");
    refused!(ones([1]).expand([2])?.write(&[1.0, 2.0]), Argument, "write");
    refused!(ones([2]).item(), Shape, "item");
    refused!(ones([0]).item(), Shape, "item");
    Ok(())
}

#[test]
fn a_tensor_and_its_gradient_cross_devices() -> Result<()> {
    let [home, away] = both_modes();
    let x = tensor::<f32>(home, &[1.0, 2.0, 3.0, 4.0], [2, 2])?.requires_grad();
    let y = x.transpose(0, 1)?.to_device(away)?;
    expect_values(&y, &[1.0, 3.0, 2.0, 4.0])?;
    let dx = y.square()?.sum(..)?.backward()?.get(&x).unwrap();
    assert!(y.device() == away && dx.device() == home);
    expect_values(&dx, &[2.0, 4.0, 6.0, 8.0])
}

#[test]
fn wide_labels_convert_or_change_nothing() -> Result<()> {
    let device = both_modes()[0];
    let x = Tensor::<i32>::from_i64(device, &[i32::MIN.into(), i32::MAX.into()], [2])?;
    for bad in [1 << 31, i64::MAX, i64::MIN] {
        refused!(x.write_i64(&[0, bad]), Argument, "write_i64");
    }
    assert_eq!(x.to_vec()?, [i32::MIN, i32::MAX]);
    x.write_i64(&[-100, 16_777_217])?;
    assert_eq!(x.to_vec()?, [-100, 16_777_217]);
    refused!(Tensor::<u32>::from_i64(device, &[-1], [1]), Argument, "from_i64");
    refused!(Tensor::<u8>::from_i64(device, &[256], [1]), Argument, "from_i64");
    refused!(Tensor::<u8>::from_i64(device, &[1], [2]), Shape, "from_i64");
    Ok(())
}

#[cfg(feature = "ndarray")]
#[test]
fn arrays_of_ndarray_keep_their_order() -> Result<()> {
    let device = both_modes()[0];
    let array = ndarray::array![[1i64, 2, 3], [4, 5, 6]];
    let mut view = array.t();
    view.invert_axis(ndarray::Axis(0));
    let x = Tensor::from_ndarray(device, &view)?;
    assert_eq!((x.shape(), x.to_vec()?), (&[3, 2][..], vec![3, 6, 2, 5, 1, 4]));
    assert_eq!(Tensor::from_ndarray(device, &array)?.transpose(0, 1)?.to_ndarray()?, array.t().into_dyn());
    assert!(Tensor::from_ndarray(device, &ndarray::arr0(true))?.item()?);
    assert_eq!(ones([2, 0]).to_ndarray()?.shape(), [2, 0]);
    refused!(Tensor::from_ndarray(device, &ndarray::ArrayD::<f32>::zeros(vec![1; 9])), Limit, "from_ndarray");
    Ok(())
}
