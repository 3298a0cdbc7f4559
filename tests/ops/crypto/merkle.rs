//! Merkle roots against the recursive definition of RFC 9162.

use vulkern::crypto::{Messages, merkle_root};

use super::*;

fn tree_hash(leaves: &[Vec<u8>]) -> Vec<u8> {
    let input = match leaves {
        [] => vec![],
        [leaf] => [&[0], &leaf[..]].concat(),
        _ => {
            let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
            [vec![1], tree_hash(left), tree_hash(right)].concat()
        }
    };
    xof::<sha3::Shake256>(&input, 32)
}

#[test]
fn any_number_of_leaves() {
    on(both_modes(), |device| {
        let rng = &mut Rng::with_seed(1);
        for count in (0..10).chain([13, 64, sized(device, 20_001, 101)]) {
            let leaves: Vec<_> = (0..count).map(|at| random_bytes(rng, at * 45 % 301)).collect();
            let root = merkle_root(&Messages::from_slices(device, &leaves)?)?;
            assert_eq!((root.shape(), root.to_vec()?), (&[32][..], tree_hash(&leaves)), "{count} leaves");
        }
        Ok(())
    });
}

#[test]
fn a_replay_finds_the_root_of_new_leaves() {
    on(both_modes(), |device| {
        let rows = blank(device, 7, 40)?;
        let graph = device.capture(|| merkle_root(&Messages::from_rows(&rows)?))?;
        for seed in 0..2 {
            let leaves = random_rows(&mut Rng::with_seed(seed), 7, 40);
            rows.write(&leaves.concat())?;
            graph.replay()?;
            assert_eq!(graph.output().to_vec()?, tree_hash(&leaves));
        }
        Ok(())
    });
}
