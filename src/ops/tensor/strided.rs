//! Reduces tensors of one shape to the few axes that a strided kernel walks.

use smallvec::SmallVec;

use crate::{Element, Result, Tensor};

/// `N` axes, the innermost first, with the strides of `K` tensors. Unused axes have size 1.
pub struct Walk<const N: usize, const K: usize> {
    pub shape: [usize; N],
    pub strides: [[usize; N]; K],
    /// Whether it is one run of neighbouring elements in every tensor.
    pub dense: bool,
}

impl<const N: usize, const K: usize> Walk<N, K> {
    /// Merges neighbouring axes that all tensors step through evenly. `None` if more than `N` remain.
    pub fn new(shape: &[usize], strides: [&[usize]; K]) -> Option<Self> {
        let mut axes: SmallVec<[(usize, [usize; K]); 8]> = SmallVec::new();
        if shape.contains(&0) {
            axes.push((0, [1; K]));
        } else {
            for (axis, &size) in shape.iter().enumerate().rev().filter(|&(_, &size)| size != 1) {
                let steps = strides.map(|strides| strides[axis]);
                match axes.last_mut() {
                    Some((inner, below)) if (0..K).all(|k| steps[k] == below[k] * *inner) => *inner *= size,
                    _ => axes.push((size, steps)),
                }
            }
        }
        if axes.len() > N {
            return None;
        }
        let dense = axes.len() <= 1 && axes.iter().all(|(_, steps)| *steps == [1; K]);
        axes.resize(N, (1, [1; K]));
        let strides = std::array::from_fn(|k| std::array::from_fn(|axis| axes[axis].1[k]));
        Some(Self { shape: std::array::from_fn(|axis| axes[axis].0), strides, dense })
    }
}

/// The operands of an elementwise kernel, which walks four axes so that its arguments fit in push constants.
pub struct Operands<'a, T: Element, const K: usize> {
    pub first: &'a Tensor<T>,
    /// The first included.
    pub all: [Option<&'a Tensor<T>>; K],
    pub walk: Walk<4, K>,
}

impl<T: Element, const K: usize> Operands<'_, T, K> {
    /// A new tensor of `shape`, which `launch` writes from the operands, broadcast to it. The first must be there.
    pub fn map<U: Element>(
        op: &'static str,
        shape: &[usize],
        operands: [Option<&Tensor<T>>; K],
        launch: impl Fn(Operands<T, K>, &Tensor<U>) -> Result<()>,
    ) -> Result<Tensor<U>> {
        let try_launch = |all: [Option<&Tensor<T>>; K], y: &Tensor<U>| {
            let first = all[0]?;
            let walk = Walk::new(y.shape(), all.map(|x| x.unwrap_or(first).strides()))?;
            Some(launch(Operands { first, all, walk }, y))
        };
        Tensor::piecewise(op, operands[0].expect("the first operand is there").device(), shape, |piece, y| {
            // Most operands serve as they are, and making views of them would be a good part of a small op's time.
            let ready = |x: &&Tensor<T>| x.shape() == shape && x.is_indexable();
            if operands.iter().flatten().all(ready)
                && let Some(launched) = try_launch(operands, y)
            {
                return launched;
            }
            let mut views = [const { None }; K];
            for (view, operand) in views.iter_mut().zip(operands) {
                *view = operand.map(|operand| piece.of(operand)).transpose()?;
            }
            let views_now = views.each_ref().map(Option::as_ref);
            if let Some(widened) = with_long_rows(op, views_now)? {
                views = widened;
            }
            loop {
                if let Some(launched) = try_launch(views.each_ref().map(Option::as_ref), y) {
                    return launched;
                }
                for view in views.iter_mut().flatten() {
                    *view = view.untracked_contiguous(op)?;
                }
            }
        })
    }
}

/// From this many elements on, the shape of the walk matters more than one more launch.
const LARGE: usize = 1 << 18;

/// Where the kernel would walk rows that are not whole quads, or cannot walk at all: the operands, with those that are
/// small copied along the inner axes, so that these merge into one.
fn with_long_rows<T: Element, const K: usize>(
    op: &'static str,
    operands: [Option<&Tensor<T>>; K],
) -> Result<Option<[Option<Tensor<T>>; K]>> {
    let Some(first) = operands[0] else { return Ok(None) };
    let shape = first.shape();
    let is_good = |strides: [&[usize]; K]| Walk::<4, K>::new(shape, strides).is_some_and(|walk| walk.shape[0] % 4 == 0);
    if first.numel() < LARGE || is_good(operands.map(|x| x.unwrap_or(first).strides())) {
        return Ok(None);
    }
    for outer in (1..shape.len().saturating_sub(1)).rev() {
        // Each operand without its repeats along the outer axes, if its inner ones do not merge as they are.
        let to_copy = |x: &Tensor<T>| {
            let merges = Walk::<1, 1>::new(&shape[outer..], [&x.strides()[outer..]]).is_some();
            let once = |x: Tensor<T>, axis: usize| if x.strides()[axis] == 0 { x.sliced(op, axis, 0, 1, 1) } else { x };
            (!merges).then(|| (0..outer).fold(x.detach(), once))
        };
        let parts = operands.map(|x| to_copy(x?));
        if parts.iter().flatten().map(Tensor::numel).sum::<usize>() > first.numel() / 4 {
            break;
        }
        let strides_after = |at: usize| match (&parts[at], operands[at]) {
            (Some(part), _) => {
                let stride = |axis: usize| {
                    part.shape()[axis + 1..].iter().product::<usize>() * usize::from(part.shape()[axis] > 1)
                };
                (0..shape.len()).map(stride).collect()
            }
            (None, x) => x.map_or(vec![0; shape.len()], |x| x.strides().to_vec()),
        };
        if is_good(std::array::from_fn(strides_after).each_ref().map(Vec::as_slice)) {
            let mut widened = operands.map(Option::<&_>::cloned);
            for (operand, part) in widened.iter_mut().zip(parts) {
                if let Some(part) = part {
                    *operand = Some(part.untracked_copy::<T>(op)?.untracked_broadcast(op, "input", shape)?);
                }
            }
            return Ok(Some(widened));
        }
    }
    Ok(None)
}
