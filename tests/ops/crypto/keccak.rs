//! Keccak and SHAKE against the crates `keccak` and `sha3`. Small and large batches take different kernels.

use sha3::{Shake128, Shake256};
use vulkern::crypto::{Messages, keccak_f1600, shake128, shake256};

use super::*;

fn check(messages: &Messages, host: &[Vec<u8>], len: usize) -> Result<()> {
    let expected = |xof: fn(&[u8], usize) -> Vec<u8>| host.iter().map(|message| xof(message, len)).collect::<Vec<_>>();
    expect_rows(&rows_of(&shake128(messages, len)?)?, &expected(xof::<Shake128>), "shake128");
    expect_rows(&rows_of(&shake256(messages, len)?)?, &expected(xof::<Shake256>), "shake256");
    Ok(())
}

/// Too many for each to have a workgroup.
fn many(device: &Device) -> usize {
    if device.info().kind == DeviceKind::Software { 67 } else { 4099 }
}

#[test]
fn the_permutation_matches_the_keccak_crate() {
    let states = [vec![vec![0; 200], vec![0xff; 200]], random_rows(&mut Rng::with_seed(1), 129, 200)].concat();
    let permuted = |state: &Vec<u8>| {
        let mut lanes = std::array::from_fn(|at| u64::from_le_bytes(state[8 * at..][..8].try_into().unwrap()));
        ::keccak::f1600(&mut lanes);
        lanes.iter().flat_map(|lane| lane.to_le_bytes()).collect()
    };
    let expected: Vec<Vec<u8>> = states.iter().map(permuted).collect();
    on(both_modes(), |device| {
        for view in views(device, &states)? {
            expect_rows(&rows_of(&keccak_f1600(&view)?)?, &expected, "keccak_f1600");
        }
        assert_eq!(keccak_f1600(&Tensor::from_slice(device, &states[0], [200])?)?.to_vec()?, expected[0]);
        assert_eq!(keccak_f1600(&blank(device, 0, 200)?)?.shape(), [0, 200]);
        Ok(())
    });
}

#[test]
fn messages_of_every_length_share_a_batch() {
    on(all_devices(), |device| {
        let rng = &mut Rng::with_seed(2);
        let messages: Vec<_> = (0..many(device).max(341)).map(|len| random_bytes(rng, len % 341)).collect();
        check(&Messages::from_slices(device, &messages)?, &messages, 32)?;
        let edges = [0, 1, 135, 136, 137, 167, 168, 169, 272, 336].map(|len| random_bytes(rng, len));
        check(&Messages::from_slices(device, &edges)?, &edges, 32)
    });
}

#[test]
fn outputs_of_any_length() {
    on(both_modes(), |device| {
        for count in [3, many(device)] {
            let messages = random_rows(&mut Rng::with_seed(3), count, 272);
            for len in [1, 6, 135, 136, 137, 168, 169, 404] {
                check(&Messages::from_rows(&public(device, &messages)?)?, &messages, len)?;
            }
        }
        Ok(())
    });
}

/// More loop trips than old lavapipe allows a launch, and more steps than any launch makes.
#[test]
fn long_messages_and_outputs_span_launches() {
    on(both_modes(), |device| {
        let rng = &mut Rng::with_seed(4);
        for count in [2, many(device)] {
            let mut messages = random_rows(rng, count, 5);
            messages[1] = random_bytes(rng, 400_001);
            check(&Messages::from_slices(device, &messages)?, &messages, 200)?;
        }
        let message = [random_bytes(rng, 100)];
        check(&Messages::from_slices(device, &message)?, &message, 180_001)?;
        let messages = random_rows(rng, 17, 7);
        check(&Messages::from_slices(device, &messages)?, &messages, 6001)
    });
}

#[test]
fn views_and_padded_rows() {
    on(both_modes(), |device| {
        let rng = &mut Rng::with_seed(5);
        let rows = random_rows(rng, many(device), 150);
        for view in views(device, &rows)? {
            check(&Messages::from_rows(&view)?, &rows, 16)?;
        }
        let repeated = public(device, &rows[..1])?.expand([3, 150])?;
        check(&Messages::from_rows(&repeated)?, &vec![rows[0].clone(); 3], 16)?;

        let lengths: Vec<u32> = (0..2 * rows.len()).map(|at| if at == 0 { 150 } else { rng.u32(..=150) }).collect();
        let cut: Vec<_> =
            rows.iter().zip(lengths.chunks(2)).map(|(row, len)| row[..len[0] as usize].to_vec()).collect();
        let lengths = Tensor::from_slice(device, &lengths, [lengths.len()])?.slice(0, .., 2)?;
        check(&Messages::from_padded(&public(device, &rows)?, &lengths)?, &cut, 16)
    });
}

#[test]
fn empty_batches_messages_and_outputs() {
    on(both_modes(), |device| {
        assert_eq!(shake256(&Messages::from_slices(device, &[""; 0])?, 32)?.shape(), [0, 32]);
        assert_eq!(shake128(&Messages::from_slices(device, &["a"])?, 0)?.shape(), [1, 0]);
        check(&Messages::from_rows(&blank(device, 2, 0)?)?, &[vec![], vec![]], 9)
    });
}

#[test]
fn a_replay_hashes_what_the_tensors_hold_then() {
    on(both_modes(), |device| {
        let (rows, lengths) = (blank(device, 5, 2)?.transpose(0, 1)?, Tensor::zeros(device, [2])?);
        let messages = Messages::from_padded(&rows, &lengths)?;
        let graph = device.capture(|| shake256(&messages, 8))?;
        for (text, len) in [(b"helloworld", 5), (b"0123456789", 2)] {
            rows.write(text)?;
            lengths.write(&[len as u32, 4])?;
            graph.replay()?;
            assert_eq!(
                rows_of(graph.output())?,
                [&text[..len], &text[5..9]].map(|message| xof::<Shake256>(message, 8))
            );
        }
        Ok(())
    });
}

#[test]
fn bad_arguments_are_refused() {
    on(both_modes(), |device| {
        let (rows, lengths) = (blank(device, 2, 4)?, Tensor::from_slice(device, &[4, u32::MAX], [2])?);
        refused!(keccak_f1600(&rows), Shape, "keccak_f1600");
        refused!(Messages::from_rows(&rows.flatten(0, 1)?), Shape, "Messages::from_rows");
        refused!(Messages::from_padded(&rows, &lengths.narrow(0, 0, 1)?), Shape, "Messages::from_padded");
        refused!(Messages::from_padded(&blank(cramped(), 2, 4)?, &lengths), WrongDevice, "Messages::from_padded");
        refused!(Messages::from_slices(device, &[&vec![0; 1 << 20]; 2048]), Limit, "Messages::from_slices");
        refused!(shake128(&Messages::from_rows(&rows)?, usize::MAX), Limit, "shake128");
        refused!(shake256(&Messages::from_padded(&rows, &lengths)?, 8)?.to_vec(), Index, "shake256");
        Ok(())
    });
}
