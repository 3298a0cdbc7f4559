//! Mamba-3, against its recurrence in complex numbers.

use vulkern::{Mamba3Config, Mamba3Inputs, Mamba3Options, Mamba3Rate, Mamba3State, no_grad};

use super::folded::{Breadth, Folded, folded_cases, smallest};
use crate::harness::*;

folded_cases! {
    siso: scanned() on Audit for "siso_1", "siso_63", "siso_64", "siso_65", "siso_4096";
    mimo: scanned() on Audit for "mimo_1", "mimo_15", "mimo_16", "mimo_17", "mimo_4096";
    halves_and_views: scanned() on Halves for "siso_65";
    groups_and_odd_sizes_without_parameters: scanned() on Smallest for "siso_odd", "mimo_odd";
    the_sizes_of_a_real_layer: scanned() on Fast for "siso_wide";
    a_fast_decay_keeps_its_digits: scanned() on Audit for "siso_fleeting";
    a_scan_goes_on_from_a_state: continued() on Audit for "siso_continued", "mimo_continued";
    two_scans_have_the_gradient_of_one: in_two() on Audit for "siso_65", "mimo_17";
    steps_equal_the_scan: stepped(0) on Audit for "siso_65", "mimo_17";
    steps_of_odd_sizes: stepped(0) on Smallest for "siso_odd", "mimo_odd";
    steps_go_on_from_a_scan: stepped(9) on Fast for "siso_wide", "mimo_17";
    preprocess: preprocessed(None) on Audit for "preprocess";
    preprocess_with_ranks_and_groups: preprocessed(Some(3)) on Fast for "preprocess_mimo";
}

struct Layer<T: Float> {
    inputs: Mamba3Inputs<T>,
    parameters: Vec<Option<Tensor<T>>>,
}

impl<T: Value + Float> Layer<T> {
    fn new(case: &mut Folded) -> Result<Self> {
        let scalars = [case.get("dt")?, case.get("a_dt")?, case.get("trap")?];
        let mut inputs =
            Mamba3Inputs::new(case.get("x")?, [case.get("b")?, case.get("c")?], scalars, case.get("angles")?);
        inputs.z = case.optional("z")?;
        let names = ["b_bias", "c_bias", "d", "mimo_x", "mimo_z", "mimo_o"];
        Ok(Self { inputs, parameters: names.into_iter().map(|name| case.optional(name)).collect::<Result<_>>()? })
    }

    fn options(&self) -> Mamba3Options<'_, T> {
        type With<'a, T> = Mamba3Options<'a, T>;
        let setters = [With::b_bias, With::c_bias, With::d, With::mimo_x, With::mimo_z, With::mimo_o];
        let set = |options, (x, setter): (_, fn(_, _) -> _)| {
            Option::map_or(Option::as_ref(x), options, |x| setter(options, x))
        };
        self.parameters.iter().zip(setters).fold(With::default(), set)
    }

    fn is_mimo(&self) -> bool {
        self.inputs.b.rank() == 5
    }

    fn tokens(&self) -> usize {
        self.inputs.x.shape()[1]
    }

    fn state(&self) -> Result<Mamba3State> {
        let (x, b) = (self.inputs.x.shape(), self.inputs.b.shape());
        let config = Mamba3Config::new(x[2], x[3], b[b.len() - 1]).angles(self.inputs.angles.shape()[3]);
        Mamba3State::new(self.inputs.x.device(), x[0], if self.is_mimo() { config.mimo_rank(b[2]) } else { config })
    }

    /// So many tokens, or with `None` one without its axis.
    fn part(&self, start: usize, len: Option<usize>) -> Result<Mamba3Inputs<T>> {
        fn cut<U: Float>(x: &Tensor<U>, start: usize, len: Option<usize>) -> Result<Tensor<U>> {
            len.map_or_else(|| x.narrow(1, start, 1)?.squeeze(1), |len| x.narrow(1, start, len))
        }
        let mut part = self.inputs.clone();
        for x in [&mut part.x, &mut part.b, &mut part.c].into_iter().chain(&mut part.z) {
            *x = cut(x, start, len)?;
        }
        for x in [&mut part.dt, &mut part.a_dt, &mut part.trap, &mut part.angles] {
            *x = cut(x, start, len)?;
        }
        Ok(part)
    }

    fn scan(&self, start: usize, len: usize, state: Option<&Mamba3State>) -> Result<Tensor<f32>> {
        let (part, options) = (self.part(start, Some(len))?, self.options());
        if self.is_mimo() { part.mamba3_mimo(options, state) } else { part.mamba3_siso(options, state) }?.cast()
    }

    fn step(&self, token: &Mamba3Inputs<T>, state: &Mamba3State) -> Result<Tensor<f32>> {
        let step = if self.is_mimo() { Mamba3Inputs::mamba3_mimo_step } else { Mamba3Inputs::mamba3_siso_step };
        step(token, self.options(), state)?.cast()?.unsqueeze(1)
    }
}

fn scanned<T: Value + Float>(mut case: Folded) -> Result<()> {
    let layer = Layer::<T>::new(&mut case)?;
    case.check(&[layer.scan(0, layer.tokens(), None)?])
}

fn continued<T: Value + Float>(mut case: Folded) -> Result<()> {
    let layer = Layer::<T>::new(&mut case)?;
    let state = layer.state()?;
    no_grad(|| layer.scan(0, 4, Some(&state)))?;
    case.check(&[layer.scan(4, layer.tokens() - 4, Some(&state))?])
}

fn in_two<T: Value + Float>(mut case: Folded) -> Result<()> {
    let layer = Layer::<T>::new(&mut case)?;
    let state = layer.state()?;
    let parts = [layer.scan(0, 6, Some(&state))?, layer.scan(6, layer.tokens() - 6, Some(&state))?];
    case.check(&[Tensor::concat(&parts, 1)?])
}

/// Scans a `prompt` of so many tokens, and takes the rest one by one.
fn stepped<T: Value + Float>(case: Folded, prompt: usize) -> Result<()> {
    let mut case = case.untracked();
    let layer = Layer::<T>::new(&mut case)?;
    let state = layer.state()?;
    let mut outputs = vec![layer.scan(0, prompt, Some(&state))?];
    for token in prompt..layer.tokens() {
        outputs.push(layer.step(&layer.part(token, None)?, &state)?);
    }
    case.check(&[Tensor::concat(&outputs, 1)?])
}

fn preprocessed<T: Value + Float>(mut case: Folded, rank: Option<usize>) -> Result<()> {
    let siso = Mamba3Config::new(2, 4, 8).a_floor(0.5);
    let config = rank.map_or(siso, |rank| siso.mimo_rank(rank).groups(2).rate(Mamba3Rate::Softplus));
    let norms = case.optional("b_norm")?.zip(case.optional("c_norm")?);
    let (projected, norms) = (case.get::<T>("projected")?, norms.as_ref().map(|(b, c)| [b, c]));
    let Mamba3Inputs { x, z, b, c, dt, a_dt, trap, angles, .. } =
        projected.mamba3_preprocess(config, &case.get("dt_bias")?, norms)?;
    case.check(&[x.cast()?, z.unwrap().cast()?, b.cast()?, c.cast()?, dt, a_dt, trap, angles])
}

#[test]
fn a_replayed_step_moves_its_state_on_until_a_reset() {
    on_runs(Breadth::Audit.runs()[..1].into(), |run| {
        let layer = Layer::<f32>::new(&mut Folded::new("siso_65", run).untracked())?;
        let (token, eager, replayed) = (layer.part(0, None)?, layer.state()?, layer.state()?);
        let expected: Vec<_> = (0..3).map(|_| layer.step(&token, &eager)?.to_vec()).collect::<Result<_>>()?;
        assert!(expected[0] != expected[1] && expected[1] != expected[2]);
        let graph = run.device.capture(|| layer.step(&token, &replayed))?;
        for _ in 0..2 {
            for expected in &expected {
                graph.replay()?;
                assert_eq!(&graph.output().to_vec()?, expected);
            }
            replayed.reset()?;
        }
        assert!(replayed.state_dict().into_keys().eq(["b", "phases", "ssm", "x"]));
        Ok(())
    });
}

#[test]
fn without_angles_or_decay_the_state_is_a_sum() -> Result<()> {
    // Each token writes 1 in all, half of it a token late, and c reads both elements of the state.
    let ones = |shape: &[usize]| Tensor::<f32>::ones(smallest(), shape).unwrap();
    let (x, keys, each) = (ones(&[1, 4, 1, 1]), ones(&[1, 4, 1, 2]), ones(&[1, 4, 1]));
    let zeros = each.mul(0.0)?;
    let inputs =
        Mamba3Inputs::new(x.requires_grad(), [keys.clone(), keys], [each, zeros.clone(), zeros], ones(&[1, 4, 1, 0]));
    let y = inputs.mamba3_siso(Mamba3Options::default(), None)?;
    expect_values(&y, &[1.0, 3.0, 5.0, 7.0])?;
    expect_values(&gradient(&y, &ones(&[1, 4, 1, 1]), &inputs.x)?, &[7.0, 5.0, 3.0, 1.0])
}

#[test]
fn bad_arguments_are_refused() -> Result<()> {
    let (config, options, bias) = (Mamba3Config::new(2, 4, 8), Mamba3Options::default(), ones([2]));
    let (device, projected) = (bias.device(), ones([3, 5, 40]));
    let (inputs, token) =
        (projected.mamba3_preprocess(config, &bias, None)?, ones([3, 40]).mamba3_preprocess(config, &bias, None)?);
    let names =
        |result: Result<_>, name| assert!(matches!(result, Err(Error::Shape { argument, .. }) if argument == name));
    for (batch, config) in
        [(2, config), (3, config.angles(1)), (3, config.mimo_rank(2)), (3, Mamba3Config::new(2, 8, 8))]
    {
        let state = Mamba3State::new(device, batch, config)?;
        names(inputs.mamba3_siso(options, &state), "state");
        names(token.mamba3_siso_step(options, &state), "state");
    }
    let changed = |change: fn(&mut Mamba3Inputs<f32>)| {
        let mut inputs = inputs.clone();
        change(&mut inputs);
        inputs.mamba3_siso(options, None)
    };
    names(changed(|inputs| inputs.b = ones([3, 5, 3, 8])), "b");
    names(changed(|inputs| inputs.b = ones([3, 5, 1, 7])), "b");
    names(changed(|inputs| inputs.c = ones([3, 5, 2, 8])), "c");
    names(changed(|inputs| inputs.z = Some(ones([3, 5, 8]))), "z");
    names(changed(|inputs| inputs.trap = ones([3, 2, 5])), "trap");
    names(changed(|inputs| inputs.angles = ones([3, 5, 1, 5])), "angles");
    names(inputs.mamba3_siso(options.c_bias(&ones([8])), None), "c_bias");
    names(inputs.mamba3_mimo(options, None), "b");
    names(token.mamba3_siso(options, None), "x");
    refused!(changed(|inputs| inputs.x = ones([3, 5, 2, 4097])), Limit, "mamba3_siso");
    refused!(changed(|inputs| inputs.dt = elsewhere([3, 5, 2])), WrongDevice, "mamba3_siso");
    refused!(inputs.mamba3_siso(options.mimo_x(&ones([2, 1, 4])), None), Argument, "mamba3_siso");
    let (state, tracked) = (Mamba3State::new(device, 3, config)?, bias.clone().requires_grad());
    refused!(token.mamba3_siso_step(options.d(&tracked), &state), Gradient, "mamba3_siso_step");
    refused!(token.mamba3_mimo_step(options, &state), Shape, "mamba3_mimo_step");
    refused!(ones([3, 41]).mamba3_preprocess(config, &bias, None), Shape, "mamba3_preprocess");
    refused!(projected.mamba3_preprocess(config, &ones([3]), None), Shape, "mamba3_preprocess");
    refused!(projected.mamba3_preprocess(config.groups(0), &bias, None), Argument, "mamba3_preprocess");
    refused!(projected.mamba3_preprocess(config.a_floor(f32::NAN), &bias, None), Argument, "mamba3_preprocess");
    refused!(Mamba3State::new(device, 1, Mamba3Config::new(2, 4, 7)), Argument, "Mamba3State");
    refused!(Mamba3State::new(device, usize::MAX, config), Limit, "Mamba3State");
    Ok(())
}
