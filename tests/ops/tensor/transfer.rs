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

#[test]
fn wrong_lengths_are_refused() -> Result<()> {
    refused!(Tensor::from_slice(both_modes()[0], &[1, 2, 3], [2, 2]), Shape, "from_slice");
    refused!(ones([2]).write(&[1.0]), Shape, "write");
    refused!(ones([1]).expand([2])?.write(&[1.0, 2.0]), Argument, "write");
    refused!(ones([2]).item(), Shape, "item");
    refused!(ones([0]).item(), Shape, "item");
    Ok(())
}
