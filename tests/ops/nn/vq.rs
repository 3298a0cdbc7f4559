//! Vector quantisation.

use vulkern::{Rng, VqAverages, VqOptions};

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    assign: |x, codebook| x.vq_assign(&codebook);
    lookup: |x, ids: i32| x.vq_lookup(&Tensor::arange(x.device(), 0, 20, 1)?.reshape([5, 4])?, &ids);
}

#[test]
fn codes_far_from_the_origin_stay_apart() {
    on(both_modes(), |device| {
        let codebook = tensor::<f32>(device, &[50_000.0, 50_001.0, 50_002.0], [3, 1])?;
        expect_values(&codebook.flip(0)?.add(0.25)?.vq_assign(&codebook)?, &[2.0, 1.0, 0.0])
    });
}

#[test]
fn a_replayed_update_follows_the_averages_and_revives_the_dead() {
    on(both_modes(), |device| {
        let codebook = tensor::<f32>(device, &[0.0, 0.0, 100.0, 100.0], [2, 2])?;
        let (averages, rng) = (VqAverages::new(&codebook)?, Rng::new(device, 3)?);
        let (vectors, ids) = (tensor(device, &[1.0, 2.0, 3.0, 6.0], [2, 2])?, vector::<i32>(device, &[0.0, 0.0])?);
        let options = VqOptions::default().decay(0.5).revive_below(0.3, &rng);
        let graph = device.capture(|| codebook.vq_ema_update(&averages, &vectors, &ids, options))?;
        graph.replay()?;
        expect_values(&averages.counts, &[1.5, 0.5])?;
        expect_values(&codebook, &[2.0 / 1.5, 4.0 / 1.5, 100.0, 100.0])?;
        graph.replay()?;
        expect_values(&averages.counts, &[1.75, 1.0])?;
        expect_values(&codebook.narrow(0, 0, 1)?, &[3.0 / 1.75, 6.0 / 1.75])?;
        let revived = codebook.narrow(0, 1, 1)?.to_vec()?;
        assert!(revived == [1.0, 2.0] || revived == [3.0, 6.0], "{revived:?}");
        Ok(())
    });
}

#[test]
fn bad_arguments_are_refused() -> Result<()> {
    let (x, codebook, ids) = (ones([5, 3]), ones([2, 3]), ones([5]).cast::<i32>()?);
    refused!(x.vq_assign(&ones([2, 4])), Shape, "vq_assign");
    refused!(x.vq_assign(&ones([0, 3])), Shape, "vq_assign");
    refused!(ones([4, 3]).vq_lookup(&codebook, &ids), Shape, "vq_lookup");
    let (averages, options) = (VqAverages::new(&codebook)?, VqOptions::default());
    refused!(codebook.vq_ema_update(&averages, &x, &ids, options.decay(2.0)), Argument, "vq_ema_update");
    refused!(ones([3, 3]).vq_ema_update(&averages, &x, &ids, options), Shape, "vq_ema_update");
    assert_eq!(ones([0, 3]).vq_assign(&codebook)?.shape(), [0]);
    Ok(())
}
