//! One-hot encoding.

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    signed_ids: |ids: i32| ids.one_hot::<T>(8);
    byte_ids: |ids: u8| ids.one_hot::<T>(201);
}

#[test]
fn a_bad_id_is_reported_and_gives_zeros() {
    on(&crate::common::own_devices(), |device| {
        for bad in [3, -1, i32::MAX] {
            let y = Tensor::from_slice(device, &[1, bad], [2])?.one_hot::<bool>(3)?;
            assert_eq!(y.to_vec().unwrap_err().to_string(), format!("one_hot: index {bad} is out of range for size 3"));
            device.clear_faults()?;
            assert_eq!(y.to_vec()?, [false, true, false, false, false, false]);
        }
        refused!(Tensor::<u32>::zeros(device, [2])?.one_hot::<f32>(0), Argument, "one_hot");
        Ok(())
    });
}
