//! Ops on permuted tensors give the values of contiguous ones, in results that lie as their inputs do.

use vulkern::{Mode, Result, Rng, Tensor};

use crate::common::{both_modes, own_device, profiled};

type Single = Tensor<f32>;

const SHAPE: [usize; 6] = [2, 3, 5, 4, 3, 2];
const ORDERS: [&[isize]; 5] = [&[1, 0], &[2, 0, 1], &[0, 2, 1, 3], &[0, 2, 3, 4, 1], &[5, 3, 1, 4, 2, 0]];

/// The same values, stored with the axes in `order`.
fn stored(x: &Single, order: &[isize]) -> Result<Single> {
    let mut back = order.to_vec();
    (0..).zip(order).for_each(|(place, &axis)| back[axis as usize] = place);
    x.permute(order)?.contiguous()?.permute(back)
}

/// Small whole numbers, whose sums are exact in any order.
fn whole(rng: &Rng, shape: &[usize]) -> Result<Single> {
    rng.randint::<i32>(shape, -4, 5)?.cast()
}

#[test]
fn elementwise_ops_and_their_gradients_keep_any_order() -> Result<()> {
    // Each takes a tensor and a vector along its last axis.
    let ops: [fn(&Single, &Single) -> Result<Single>; 8] = [
        |x, _| x.gelu(),
        |x, row| x.mul(row),
        |x, row| row.sub(x),
        |x, _| x.hypot(2),
        |x, row| x.lerp(row, 0.5),
        |x, row| x.gt(row)?.where_cond(x, row),
        |x, row| x.masked_fill(&row.lt(0)?, 7),
        |x, _| Tensor::concat(&[x.slice(-1, 1.., 1)?.neg()?, x.slice(-1, ..1, 1)?], -1)?.mul(1)?.add(x),
    ];
    let rng = Rng::new(both_modes()[0], 1)?;
    for (order, (at, op)) in ORDERS.into_iter().flat_map(|order| ops.iter().enumerate().map(move |op| (order, op))) {
        let shape = &SHAPE[..order.len()];
        let (x, dy, row) = (whole(&rng, shape)?, whole(&rng, shape)?, whole(&rng, &shape[shape.len() - 1..])?);
        let run = |x: Single, dy: Single| {
            let (x, row) = (x.requires_grad(), row.clone().requires_grad());
            let y = op(&x, &row)?;
            let gradients = y.backward_with(&dy)?;
            let (dx, drow) = (gradients.get(&x).unwrap(), gradients.get(&row).map(|drow| drow.to_vec()).transpose()?);
            // The last op's single column has no order of its own to pass on.
            assert!(at == 7 || y.strides() == x.strides() && dx.strides() == x.strides(), "op {at} in {order:?}");
            Ok::<_, vulkern::Error>((y.to_vec()?, dx.to_vec()?, drow))
        };
        assert_eq!(run(stored(&x, order)?, stored(&dy, order)?)?, run(x, dy)?, "op {at} in {order:?}");
    }
    Ok(())
}

#[test]
fn a_rotation_of_heads_and_its_gradient_need_no_copy_to_merge_them() -> Result<()> {
    let rng = Rng::new(&own_device(Mode::Fast), 2)?;
    let (x, dy) = (whole(&rng, &[2, 5, 12])?.requires_grad(), whole(&rng, &[2, 5, 12])?);
    let angles = whole(&rng, &[5, 4])?;
    let graph = x.device().capture(|| {
        let heads = x.split_heads(3)?;
        let turned = Tensor::concat(&[heads.narrow(-1, 2, 2)?.neg()?, heads.narrow(-1, 0, 2)?], -1)?;
        let y = heads.mul(&angles)?.add(turned.mul(&angles)?)?;
        assert_eq!(y.strides(), heads.strides());
        Ok((y.transpose(1, 2)?.flatten(2, 3)?.backward_with(&dy)?, y))
    })?;
    let ((), profile) = profiled(x.device(), || graph.replay())?;
    let ops: Vec<_> = profile.spans().iter().map(|span| span.op).collect();
    assert!(ops.contains(&"mul+add") && ops.iter().all(|op| !["reshape", "split_heads"].contains(op)), "{profile}");
    Ok(())
}

#[test]
fn sums_read_a_permuted_tensor_in_place() -> Result<()> {
    let rng = Rng::new(&own_device(Mode::Audit), 3)?;
    for order in ORDERS {
        let x = whole(&rng, &SHAPE[..order.len()])?;
        for axes in [vec![0], vec![-1], vec![0, -1]] {
            let y = stored(&x, order)?.sum_keepdim(axes.clone())?;
            assert!(y.is_contiguous());
            assert_eq!((y.shape(), y.to_vec()?), (x.sum_keepdim(axes.clone())?.shape(), x.sum(axes)?.to_vec()?));
        }
    }
    let images = stored(&whole(&rng, &[2, 3, 5, 4])?, &[0, 2, 3, 1])?;
    let (_, profile) = profiled(images.device(), || images.mean([2, 3]))?;
    assert!(profile.spans().iter().all(|span| span.op != "mean" || span.kernel != "cast"), "{profile}");
    Ok(())
}
