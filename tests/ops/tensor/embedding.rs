//! Looking up rows.

use vulkern::Mode;

use crate::common;
use crate::harness::*;

cases! {
    on devices(), rounded Once;
    signed_ids: |table, ids: i32| table.embedding(&ids);
    unsigned_ids: |table, ids: u32| table.embedding(&ids);
    byte_ids: |table, ids: u8| table.embedding(&ids);
    one_id: |table, ids: i32| table.embedding(&ids);
}

#[test]
fn skewed_ids_match_a_loop() {
    let mut rng = fastrand::Rng::with_seed(10);
    // Past 255 and 65,535 rows the sort takes another pass, and past 2,048 ids it goes by digits.
    let problems = [[5, 3, 0], [5, 0, 3], [1, 4, 1025], [256, 5, 1023], [300, 132, 3001], [65_537, 1, 2500]];
    for (turn, [rows, width, count]) in problems.into_iter().enumerate() {
        let ids = Array::from_fn(&[count], |_| (rows - 1) as f64 - (rng.f64().powi(6) * rows as f64).floor());
        let (table, dy) = (Array::random(&mut rng, &[rows, width]), Array::random(&mut rng, &[count, width]));
        let y = Array::from_fn(&dy.shape, |i| table.at(&[ids.values[i[0]] as usize, i[1]]));
        let mut dtable = table.map(|_| 0.0);
        for (i, dy) in dy.values.iter().enumerate() {
            dtable.values[ids.values[i / width] as usize * width + i % width] += dy;
        }
        on_runs(Run::some(devices(), turn), |run| {
            let what = format!("{count} ids into [{rows}, {width}], {:?}", run.layout);
            with_float!(run.dtype, T => {
                let input = run.upload::<T>(&table)?.requires_grad();
                let got = input.embedding(&run.upload::<i32>(&ids)?)?;
                expect(&what, &got, &y, Tolerance::Exact)?;
                let got = gradient(&got, &run.upload(&dy)?, &input)?;
                expect(&format!("gradient of {what}"), &got, &dtable, Tolerance::Exact)?;
            });
            Ok(())
        });
    }
}

#[test]
fn a_bad_id_is_reported_and_harms_nothing() {
    let checked = Device::with_options(common::options(Mode::Checked)).unwrap();
    on(crate::common::own_devices().iter().chain([&checked]), |device| {
        for bad in [4, -1, i32::MAX] {
            let table = tensor::<f32>(device, &[1.0, 2.0, 3.0, 4.0], [4, 1])?.requires_grad();
            let y = table.embedding(&Tensor::from_slice(device, &[3, bad], [2])?)?;
            let dtable = gradient(&y, &Tensor::ones(device, [2, 1])?, &table)?;
            let error = y.to_vec().unwrap_err();
            assert!(matches!(error, Error::Index { .. }), "{error:?}");
            assert_eq!(error.to_string(), format!("embedding: index {bad} is out of range for size 4"));
            assert!(dtable.to_vec().is_err() && table.to_vec().is_ok());
            device.clear_faults()?;
            expect_values(&y, &[4.0, 0.0])?;
            expect_values(&dtable, &[0.0, 0.0, 0.0, 1.0])?;
            expect_values(&table, &[1.0, 2.0, 3.0, 4.0])?;
        }
        Ok(())
    });
}

#[test]
fn bad_tables_are_refused() -> Result<()> {
    let ids = Tensor::<i32>::zeros(both_modes()[0], [2])?;
    refused!(ones([4]).embedding(&ids), Shape, "embedding");
    refused!(elsewhere::<f32, 2>([4, 2]).embedding(&ids), WrongDevice, "embedding");
    refused!(ones([0, 2]).embedding(&ids)?.to_vec(), Index, "embedding");
    Ok(())
}
