//! Einstein summation, as batched matrix products in a greedy order.

use std::borrow::Borrow;
use std::collections::BTreeMap;

use crate::tensor::{Dims, MAX_RANK, with_float};
use crate::{Error, Number, Result, Tensor};

const OP: &str = "einsum";
/// A letter's code, or for an axis of an ellipsis a number below [`MAX_RANK`], counted from its end.
type Label = u8;

/// Sums of products in Einstein's notation, as `torch.einsum`: any number of operands, `...` for leading or inner axes,
/// and an index twice in one operand for a diagonal. Axes of size 1 broadcast. Without `->`, the result has the ellipsis
/// and then the indices that appear once, in alphabetical order.
///
/// Each step contracts the two operands for which that takes the least work. Integers have no matrix kernel, so a step
/// stores all their products before it adds them.
///
/// ```
/// use vulkern::{Device, Tensor, einsum};
///
/// let x = Tensor::<f32>::ones(&Device::new()?, [2, 3])?;
/// assert_eq!(einsum("ij,kj->ik", &[&x, &x])?.to_vec()?, [3.0; 4]);
/// # Ok::<(), vulkern::Error>(())
/// ```
///
/// # Errors
/// [`Error::Argument`] for a malformed equation, and [`Error::Shape`] for an operand that does not fit it.
pub fn einsum<T: Number>(equation: &str, operands: &[impl Borrow<Tensor<T>>]) -> Result<Tensor<T>> {
    let operands: Vec<&Tensor<T>> = operands.iter().map(Borrow::borrow).collect();
    let (inputs, output) = parse(equation, &operands)?;
    let mut sizes = BTreeMap::new();
    for (labels, x) in inputs.iter().zip(&operands) {
        x.expect_device(OP, "operands", operands[0].device())?;
        for (at, (&label, &size)) in labels.iter().zip(x.shape()).enumerate() {
            let known = sizes.entry(label).or_insert(size);
            let diagonal = labels[..at].iter().zip(x.shape()).all(|(&other, &own)| other != label || own == size);
            if !diagonal || size != *known && size != 1 && *known != 1 {
                return Err(Error::shape(
                    OP,
                    "operands",
                    format_args!("one size for each index of {equation:?}"),
                    x.shape(),
                ));
            }
            *known = if size == 1 { *known } else { size };
        }
    }
    let shape: Vec<usize> = output.iter().map(|label| sizes[label]).collect();
    let terms = inputs.into_iter().zip(operands).map(|(labels, x)| Term::new(x, labels));
    let evaluate = || contract_all(terms.collect::<Result<_>>()?, &output, &sizes)?.arranged(&output).reshape(&shape);
    evaluate().map_err(|error| error.in_op(OP))
}

/// The labels of each operand's axes, and those of the result's.
fn parse<T: Number>(equation: &str, operands: &[&Tensor<T>]) -> Result<(Vec<Vec<Label>>, Vec<Label>)> {
    let malformed = |expected: &str| Error::argument(OP, "equation", expected, equation);
    let text: String = equation.split_whitespace().collect();
    let (left, right) = text.split_once("->").map_or((&*text, None), |(left, right)| (left, Some(right)));
    if left.split(',').count() != operands.len() {
        return Err(malformed(&format!("one of {} operands", operands.len())));
    }
    let labels = |term: &str, dots: usize| {
        let (before, dots, after) =
            term.split_once("...").map_or((term, 0, ""), |(before, after)| (before, dots, after));
        if !before.bytes().chain(after.bytes()).all(|byte| byte.is_ascii_alphabetic()) {
            return Err(malformed("letters, with at most one ... in a term"));
        }
        Ok(before.bytes().chain((0..dots as Label).rev()).chain(after.bytes()).collect::<Vec<_>>())
    };
    let input = |(term, x): (&str, &&Tensor<T>)| {
        let labels = labels(term, x.rank().saturating_sub(labels(term, 0)?.len()))?;
        match labels.len() == x.rank() {
            true => Ok(labels),
            false => Err(Error::shape(OP, "operands", format_args!("the axes of {term:?}"), x.shape())),
        }
    };
    let inputs: Vec<_> = left.split(',').zip(operands).map(input).collect::<Result<_>>()?;
    let uses = |label: Label| inputs.iter().flatten().filter(|&&own| own == label).count();
    let dots = (0..MAX_RANK).filter(|&label| uses(label as Label) > 0).count();
    let output = match right {
        Some(term) => labels(term, dots)?,
        None => (0..dots as Label).rev().chain((b'A'..=b'z').filter(|&label| uses(label) == 1)).collect(),
    };
    if output.iter().enumerate().any(|(at, &label)| uses(label) == 0 || output[..at].contains(&label)) {
        return Err(malformed("one whose result has distinct indices of the operands"));
    }
    Ok((inputs, output))
}

/// An operand with distinct labels, and no axis of size 1.
struct Term<T: Number> {
    x: Tensor<T>,
    labels: Vec<Label>,
}

impl<T: Number> Term<T> {
    fn new(x: &Tensor<T>, labels: Vec<Label>) -> Result<Self> {
        let (mut labels, shape): (Vec<_>, Dims) =
            labels.into_iter().zip(x.shape().iter().copied()).filter(|&(_, size)| size != 1).unzip();
        let mut x = x.reshaped(OP, shape)?;
        let repeat = |labels: &[Label]| {
            (0..labels.len()).find_map(|b| Some((labels[..b].iter().position(|&own| own == labels[b])?, b)))
        };
        while let Some((a, b)) = repeat(&labels) {
            x = x.diagonal(0, a as isize, b as isize)?;
            labels.remove(b);
            labels[a..].rotate_left(1);
        }
        Ok(Self { x, labels })
    }

    /// Summed over the labels that are not `needed`.
    fn reduced(mut self, needed: impl Fn(&Label) -> bool) -> Result<Self> {
        let axes: Vec<isize> =
            (0..).zip(&self.labels).filter(|(_, label)| !needed(label)).map(|(axis, _)| axis).collect();
        self.labels.retain(needed);
        Ok(if axes.is_empty() { self } else { Self { x: self.x.sum(axes)?, ..self } })
    }

    /// With its axes in the order that `order` has their labels.
    fn arranged(&self, order: &[Label]) -> Tensor<T> {
        self.x.permuted(
            &order.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect::<Dims>(),
        )
    }
}

fn contract_all<T: Number>(
    mut terms: Vec<Term<T>>,
    output: &[Label],
    sizes: &BTreeMap<Label, usize>,
) -> Result<Term<T>> {
    while terms.len() > 1 {
        let work = |&(a, b): &(usize, usize)| {
            let used =
                sizes.iter().filter(|(label, _)| terms[a].labels.contains(label) || terms[b].labels.contains(label));
            // An outer product removes no index, so it comes last.
            let apart = !terms[a].labels.iter().any(|label| terms[b].labels.contains(label));
            (apart, used.fold(1u128, |work, (_, &size)| work.saturating_mul(size as u128)))
        };
        let pairs = (1..terms.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
        let (a, b) = pairs.min_by_key(work).expect("there are two terms");
        let (b, a) = (terms.remove(b), terms.remove(a));
        let needed = |label: &Label| output.contains(label) || terms.iter().any(|term| term.labels.contains(label));
        let a = a.reduced(|label| needed(label) || b.labels.contains(label))?;
        let b = b.reduced(|label| needed(label) || a.labels.contains(label))?;
        let product = contract(&a, &b, needed, sizes)?;
        terms.push(product);
    }
    terms.remove(0).reduced(|label| output.contains(label))
}

fn contract<T: Number>(
    a: &Term<T>,
    b: &Term<T>,
    needed: impl Fn(&Label) -> bool,
    sizes: &BTreeMap<Label, usize>,
) -> Result<Term<T>> {
    let (shared, rows): (Vec<Label>, Vec<Label>) = a.labels.iter().partition(|label| b.labels.contains(label));
    let (batch, summed): (Vec<Label>, Vec<Label>) = shared.into_iter().partition(needed);
    let columns: Vec<Label> = b.labels.iter().copied().filter(|label| !a.labels.contains(label)).collect();
    let matrices = |term: &Term<T>, groups: [&[Label]; 3]| {
        term.arranged(&groups.concat())
            .reshaped(OP, groups.map(|group| group.iter().map(|label| sizes[label]).product::<usize>()))
    };
    let (left, right) = (matrices(a, [&batch, &rows, &summed])?, matrices(b, [&batch, &summed, &columns])?);
    let product = match T::DTYPE {
        _ if summed.is_empty() => left.mul(right)?,
        dtype if dtype.is_float() => with_float!(dtype, F => left.cast::<F>()?.matmul(&right.cast()?)?.cast()?),
        _ => left.unsqueeze(-1)?.mul(right.unsqueeze(-3)?)?.sum(-2)?,
    };
    let labels = [batch, rows, columns].concat();
    Ok(Term { x: product.reshaped(OP, labels.iter().map(|label| sizes[label]).collect::<Dims>())?, labels })
}
