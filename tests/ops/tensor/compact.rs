//! `masked_select` and `nonzero`.

use crate::harness::*;

cases! {
    on devices(), rounded Once;
    masked_select: |x, mask: bool| x.masked_select(&mask);
    broadcast: |x, mask: bool| x.masked_select(&mask);
    nonzero: |x| x.nonzero();
    nonzero_special: |x| x.nonzero();
    nonzero_static: |x| x.nonzero_static(14).map(|(y, _)| y);
}

#[test]
fn awkward_lengths_match_a_loop() {
    let mut rng = fastrand::Rng::with_seed(30);
    let problems = [(0, 0.5), (1, 1.0), (2047, 0.0), (2049, 1.0), (4096, 0.5), (70_001, 0.01)];
    for (turn, (len, share)) in problems.into_iter().enumerate() {
        let (x, mask) = (Array::whole(&mut rng, &[len], 200), Array::from_fn(&[len], |_| (rng.f64() < share).into()));
        let positions: Vec<f64> = (0..len).filter(|&i| mask.values[i] != 0.0).map(|i| i as f64).collect();
        let positions = Array::new(&[positions.len(), 1], positions);
        let y = Array::from_fn(&positions.shape[..1], |i| x.values[positions.values[i[0]] as usize]);
        on(devices(), |device| {
            let layout = Layout::ALL[turn % 3];
            let mask = mask.upload::<bool>(device, layout)?;
            expect("nonzero", &mask.nonzero()?, &positions, Tolerance::Exact)?;
            let bytes = x.upload::<u8>(device, layout)?;
            expect("masked_select", &bytes.masked_select(&mask)?, &y, Tolerance::Exact)?;
            for capacity in [y.values.len() / 3, y.values.len() + 2] {
                let (got, count) = bytes.masked_select_static(&mask, capacity)?;
                let padded = Array::from_fn(&[capacity], |i| y.values.get(i[0]).copied().unwrap_or(0.0));
                expect("masked_select_static", &got, &padded, Tolerance::Exact)?;
                assert_eq!(count.item()? as usize, y.values.len());
            }
            Ok(())
        });
    }
}

#[test]
fn zeros_and_scalars_have_pytorchs_shapes() -> Result<()> {
    assert_eq!(Tensor::<f32>::zeros(both_modes()[0], [2, 3])?.nonzero()?.shape(), [0, 2]);
    assert_eq!(ones([2, 0]).nonzero()?.shape(), [0, 2]);
    assert_eq!(ones([]).nonzero()?.shape(), [1, 0]);
    Ok(())
}

#[test]
fn only_the_static_forms_can_be_captured() {
    on(both_modes(), |device| {
        let (x, mask) = (vector::<f32>(device, &[1.0, 2.0, 3.0])?.requires_grad(), Tensor::ones(device, [3])?);
        refused!(device.capture(|| x.masked_select(&mask)), Capture, "masked_select");
        refused!(device.capture(|| mask.nonzero()), Capture, "nonzero");

        let dy = vector(device, &[10.0, 20.0])?;
        let graph = device.capture(|| {
            let (y, count) = x.masked_select_static(&mask, 2)?;
            Ok((gradient(&y, &dy, &x)?, y, count, mask.nonzero_static(2)?.0))
        })?;
        let (dx, y, count, positions) = graph.output();
        graph.replay()?;
        assert_eq!((y.to_vec()?, count.item()?, positions.to_vec()?), (vec![1.0, 2.0], 3, vec![0, 1]));
        expect_values(dx, &[10.0, 20.0, 0.0])?;
        mask.write(&[false, false, true])?;
        graph.replay()?;
        assert_eq!((y.to_vec()?, count.item()?, positions.to_vec()?), (vec![3.0, 0.0], 1, vec![2, -1]));
        expect_values(dx, &[0.0, 0.0, 10.0])
    });
}

#[test]
fn bad_arguments_are_refused() -> Result<()> {
    let mask = Tensor::ones(both_modes()[0], [3])?;
    refused!(ones([2]).masked_select(&mask), Shape, "masked_select");
    refused!(ones([2]).masked_select(&elsewhere([2])), WrongDevice, "masked_select");
    refused!(ones([3]).masked_select_static(&mask, usize::MAX), Limit, "masked_select_static");
    refused!(mask.nonzero_static(usize::MAX), Limit, "nonzero_static");
    Ok(())
}
