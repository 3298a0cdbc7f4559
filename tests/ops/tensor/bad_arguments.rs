//! Arbitrary arguments give a result or an error about them, and never a panic.

use std::cell::RefCell;

use vulkern::{Padding, Rng, SampleOptions, ScatterReduction};

use crate::harness::*;

const AXES: [isize; 12] = [0, 0, 1, -1, -1, -2, 2, 8, -9, 1 << 32, isize::MAX, isize::MIN];
const SIZES: [usize; 12] = [0, 0, 1, 1, 2, 2, 3, 3, 1 << 31, 1 << 32, isize::MAX as usize, usize::MAX];
const NUMBERS: [f64; 10] = [0.0, 1.0, -1.0, 0.5, 2.0, 1e-300, 1e300, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

/// Draws arguments, through `&self` so that several can stand in one call.
struct Draw(RefCell<fastrand::Rng>, &'static Device, Rng);

impl Draw {
    fn of<V: Copy>(&self, values: &[V]) -> V {
        values[self.0.borrow_mut().usize(..values.len())]
    }

    fn list<V: Copy>(&self, values: &[V]) -> Vec<V> {
        (0..self.of(&[0, 1, 1, 2, 2, 2, 3, 4, 9])).map(|_| self.of(values)).collect()
    }

    fn axis(&self) -> isize {
        self.of(&AXES)
    }

    fn size(&self) -> usize {
        self.of(&SIZES)
    }

    fn number(&self) -> f64 {
        self.of(&NUMBERS)
    }

    fn tensor<T: Element>(&self) -> Tensor<T> {
        let shapes: [&[usize]; 10] = [&[], &[0], &[1], &[2], &[3], &[2, 0], &[0, 3], &[2, 3], &[3, 1, 2], &[1; 8]];
        let x = Tensor::zeros(self.1, self.of(&shapes)).unwrap();
        if x.rank() > 1 && self.of(&[true, false]) { x.transpose(0, -1).unwrap() } else { x }
    }
}

type Op = fn(&Tensor<f32>, &Draw) -> Result<Tensor<f32>>;

macro_rules! ops {
    (|$x:ident, $d:ident| $($body:expr;)*) => {
        [$((stringify!($body), (|$x, $d| { let _ = ($x, $d); $body }) as Op)),*]
    };
}

#[test]
fn no_argument_causes_a_panic() {
    let ops = ops! { |x, d|
        Tensor::zeros(d.1, d.list(&SIZES));
        Tensor::from_slice(d.1, &d.list(&[1.0]), d.list(&SIZES));
        Tensor::<i32>::from_i64(d.1, &d.list(&[0, i64::MIN]), d.list(&SIZES))?.cast();
        Tensor::arange(d.1, d.number(), d.number(), d.number());
        Tensor::<u32>::arange(d.1, d.number(), d.number(), d.number())?.cast();
        Tensor::linspace(d.1, d.number(), d.number(), d.size());
        Tensor::eye(d.1, d.size(), d.size());
        d.tensor::<i32>().one_hot(d.size());
        x.reshape(d.list(&AXES));
        x.reshape(d.list(&SIZES));
        x.expand(d.list(&AXES));
        x.permute(d.list(&AXES));
        x.transpose(d.axis(), d.axis());
        x.flatten(d.axis(), d.axis());
        x.squeeze(d.axis());
        x.unsqueeze(d.axis());
        x.narrow(d.axis(), d.size(), d.size());
        x.slice(d.axis(), d.axis()..=d.axis(), d.size());
        Tensor::concat(&x.split(d.list(&SIZES), d.axis())?, d.axis());
        Tensor::stack(&x.chunk(d.size(), d.axis())?, d.axis());
        Tensor::concat(&[x, &d.tensor()], d.axis());
        x.repeat(d.list(&SIZES));
        x.repeat_interleave(d.size(), d.axis());
        x.pad(d.list(&AXES), d.of(&[Padding::Constant(d.number()), Padding::Reflect, Padding::Replicate]));
        x.flip(d.list(&AXES));
        x.tril(d.axis())?.triu(d.axis());
        x.slice_assign(d.axis(), d.axis()..d.axis(), d.size(), &d.tensor());
        x.slice_add(d.axis(), d.axis().., d.size(), &d.tensor());
        x.copy_from(&d.tensor()).map(|()| x.clone());
        x.mul(d.tensor())?.pow(d.number());
        d.tensor::<i32>().remainder(d.number())?.cast();
        x.lerp(&d.tensor(), d.tensor());
        x.clamp(d.number(), d.number());
        x.lt(d.tensor())?.logical_and(&d.tensor())?.where_cond(x, d.number());
        x.masked_fill(&d.tensor(), d.tensor());
        x.count_equal(d.tensor())?.cast();
        x.mean(d.list(&AXES));
        x.max_keepdim(d.list(&AXES));
        x.argmin(d.list(&AXES))?.cast();
        x.any(d.list(&AXES))?.cast();
        x.prod(d.list(&AXES));
        x.std(d.list(&AXES), d.size());
        x.norm(d.number() as f32, d.list(&AXES));
        x.logsumexp(d.list(&AXES));
        x.softmax(d.axis());
        x.matmul(&d.tensor());
        x.linear(&d.tensor(), &d.tensor());
        x.embedding(&d.tensor::<u32>());
        x.index_select(d.axis(), &d.tensor::<i32>());
        x.gather(d.axis(), &d.tensor::<u8>());
        x.gather_nd(&d.tensor::<i32>(), d.size());
        x.gather_2d(&d.tensor::<i32>(), &d.tensor());
        x.scatter(d.axis(), &d.tensor::<i32>(), &d.tensor());
        x.index_put(&[d.tensor::<i32>(), d.tensor()][..d.of(&[0, 1, 2])], &d.tensor(), d.of(&[true, false]));
        {
            let reduction = d.of(&[ScatterReduction::Prod, ScatterReduction::Mean, ScatterReduction::Max]);
            x.scatter_reduce(d.axis(), &d.tensor::<i32>(), &d.tensor(), reduction, d.of(&[true, false]))
        };
        x.cumsum(d.axis());
        x.sort(d.axis(), true).map(|(values, _)| values);
        x.top_k(d.size(), d.axis(), true).map(|(values, _)| values);
        x.masked_select_static(&d.tensor(), d.size()).map(|(values, _)| values);
        x.nonzero_static(d.size())?.0.cast();
        d.tensor::<i32>().bincount_static(Some(&x.detach()), d.size());
        d.tensor::<i32>().validate_indices(d.size())?.cast();
        x.multinomial(d.size(), d.of(&[true, false]), &d.2)?.cast();
        {
            let options = SampleOptions::default().temperature(d.number() as f32).top_p(d.number() as f32);
            x.sample_logits(options.top_k(d.size()), &d.2)?.cast()
        };
        d.2.randint::<i32>(d.list(&SIZES), d.axis() as i64, d.axis() as i64)?.cast();
        d.2.randperm(d.size())?.cast();
        x.dropout(d.number() as f32, &d.2);
        d.2.uniform(d.list(&SIZES), d.number() as f32, d.number() as f32);
        d.2.normal(d.list(&SIZES), d.number() as f32, d.number() as f32);
    };
    // A launch meets its contract or fails when it is noted, so a capture that is given up checks all and compiles nothing.
    let draw = Draw(RefCell::new(fastrand::Rng::with_seed(28)), both_modes()[1], Rng::new(both_modes()[1], 0).unwrap());
    for (name, op) in ops {
        println!("{name}");
        let mut accepted = 0;
        for _ in 0..1000 {
            let attempt = draw.1.capture(|| {
                let x = draw.tensor().requires_grad();
                let y = op(&x, &draw)?;
                if y.is_tracked() {
                    let dy = Tensor::ones(draw.1, y.shape())?;
                    let dx = gradient(&y, &dy, &x).unwrap_or_else(|error| panic!("{name} of {x:?}: {error}"));
                    assert_eq!(dx.shape(), x.shape(), "{name}");
                }
                Err::<(), _>(Error::DeviceLost)
            });
            match attempt.unwrap_err() {
                Error::DeviceLost => accepted += 1,
                Error::Shape { .. } | Error::Axis { .. } | Error::Argument { .. } | Error::Limit { .. } => {}
                other => panic!("{name}: {other}"),
            }
        }
        assert!(accepted > 0, "{name} took no arguments at all");
    }
}
