//! Sampling with settings for each row, against chances that are worked out here.

use vulkern::Sampling;

use crate::harness::*;

#[test]
fn draws_follow_the_chances_that_the_filters_leave() {
    const DRAWS: usize = 500;
    let plain = Sampling::default().temperature(1.0);
    let chances = [0.15, 0.5, 0.05, 0.3];
    let cases = [
        (plain, chances),
        (plain.temperature(0.5), chances.map(|chance| chance * chance)),
        (plain.top_k(2), [0.0, 0.5, 0.0, 0.3]),
        (plain.top_p(0.85), [0.15, 0.5, 0.0, 0.3]),
        (plain.top_k(2).top_p(0.6), [0.0, 1.0, 0.0, 0.0]),
        (plain.min_p(0.4), [0.0, 0.5, 0.0, 0.3]),
        (Sampling::default(), [0.0, 1.0, 0.0, 0.0]),
    ];
    let history = [0; DRAWS];
    on(both_modes(), |device| {
        let logits = chances.map(|chance: f64| chance.ln() as f32).repeat(cases.len() * DRAWS);
        // Both the seed and the position must give fresh draws.
        let rows = cases.iter().flat_map(|(own, _)| (0..DRAWS).map(|i| (own.seed(i as u64 % 20), &history[..i / 20])));
        let logits = Tensor::from_slice(device, &logits, [cases.len() * DRAWS, 4])?;
        let drawn = logits.sample_rows(&rows.collect::<Vec<_>>())?.to_vec()?;
        for ((sampling, weights), drawn) in cases.iter().zip(drawn.chunks(DRAWS)) {
            for (weight, token) in weights.iter().zip(0..) {
                let chance = weight / weights.iter().sum::<f64>();
                let share = drawn.iter().filter(|&&own| own == token).count() as f64 / DRAWS as f64;
                let deviation = (chance * (1.0 - chance) / DRAWS as f64).sqrt();
                assert!(
                    (share - chance).abs() <= 4.0 * deviation,
                    "{share}, not {chance}, of {token} for {sampling:?}"
                );
            }
        }
        Ok(())
    });
}

#[test]
fn top_p_cuts_a_row_that_spans_many_lanes() {
    on(both_modes(), |device| {
        // Equal logits keep their order, so this keeps the first 301 of 600.
        let rows = (0..200).map(|seed| (Sampling::default().temperature(1.0).top_p(0.501).seed(seed), &[][..]));
        let drawn = Tensor::<f32>::zeros(device, [200, 600])?.sample_rows(&rows.collect::<Vec<_>>())?.to_vec()?;
        assert!(
            drawn.iter().all(|token| (0..=300).contains(token)) && drawn.iter().any(|&token| token > 280),
            "{drawn:?}"
        );
        Ok(())
    });
}

#[test]
fn penalties_and_bad_rows_touch_only_their_own() {
    let greedy = Sampling::default();
    let cases: [([f32; 3], Sampling, &[i32], i32); 10] = [
        ([3.0, 2.0, 0.0], greedy, &[0, 0], 0),
        ([3.0, 2.0, 0.0], greedy.repetition_penalty(1.6), &[0], 1),
        ([3.0, 2.0, 0.0], greedy.repetition_penalty(1.4), &[0, 0], 0),
        ([-2.0, -3.0, -9.0], greedy.repetition_penalty(1.6), &[0, 2], 1),
        ([3.0, 2.0, 0.0], greedy.frequency_penalty(0.6), &[0, 2, 0], 1),
        ([3.0, 2.0, 0.0], greedy.presence_penalty(0.6), &[0, 2, 0], 0),
        ([3.0, 2.0, 0.0], greedy.presence_penalty(1.1), &[0], 1),
        ([3.0, 2.0, 0.0], greedy.presence_penalty(1.1).penalty_window(1), &[0, 2], 0),
        ([3.0, f32::NAN, 0.0], greedy, &[], -1),
        ([f32::NEG_INFINITY; 3], greedy.temperature(1.0), &[], -1),
    ];
    on(both_modes(), |device| {
        let logits = Tensor::from_slice(device, cases.map(|case| case.0).as_flattened(), [cases.len(), 3])?;
        assert_eq!(logits.sample_rows(&cases.map(|case| (case.1, case.2)))?.to_vec()?, cases.map(|case| case.3));
        Ok(())
    });
}

#[test]
fn bad_arguments() {
    let plain = Sampling::default();
    assert_eq!(ones([0, 3]).sample_rows(&[]).unwrap().shape(), [0]);
    refused!(ones([2, 3]).sample_rows(&[(plain, &[])]), Shape, "sample_rows");
    for bad in [plain.temperature(-1.0), plain.top_k(0), plain.top_p(f32::NAN), plain.repetition_penalty(0.0)] {
        refused!(ones([1, 3]).sample_rows(&[(bad, &[])]), Argument, "sample_rows");
    }
}
