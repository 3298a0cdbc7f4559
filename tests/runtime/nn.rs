//! Modules: their names, their start, their modes and frozen parameters.

use vulkern::nn::{Dropout, Embedding, LayerNorm, Linear, Members, Module};
use vulkern::optim::{AdamW, AdamWOptions};
use vulkern::{AnyTensor, Result, Rng, Tensor};

use crate::reference::{bits, values};
use crate::{fast, refused, vector};

struct Net {
    table: Embedding<f32>,
    layers: Vec<Box<dyn Module>>,
    absent: Option<Linear<f32>>,
    head: Linear<f32>,
    seen: Tensor<u32>,
}

impl Module for Net {
    fn members(&self, members: &mut Members) {
        members.module("table", &self.table).module("layers", &self.layers).module("absent", &self.absent);
        members.module("head", &self.head).buffer("seen", &self.seen);
    }
}

fn names(members: Vec<(String, AnyTensor)>) -> Vec<String> {
    members.into_iter().map(|(name, _)| name).collect()
}

#[test]
fn members_have_pytorchs_names_and_a_tied_one_trains_once() -> Result<()> {
    let rng = &Rng::new(fast(), 0)?;
    let table = Embedding::new(rng, 5, 3)?;
    let layers: Vec<Box<dyn Module>> = vec![
        Box::new(Linear::<f32>::new(rng, 3, 4)?),
        Box::new(Dropout::new(rng, 0.5)?),
        Box::new([LayerNorm::<f32>::without_bias(fast(), 4)?]),
    ];
    let head = Linear::from_tensors(table.weight.clone(), None)?;
    let net = Net { table, layers, absent: None, head, seen: vector(fast(), &[0])? };
    assert_eq!(
        names(net.named_parameters()),
        ["table.weight", "layers.0.weight", "layers.0.bias", "layers.2.0.weight"]
    );
    assert_eq!(names(net.named_buffers()), ["seen"]);
    let state = net.state_dict();
    assert_eq!(
        (state.len(), state["head.weight"].shape(), state["layers.0.weight"].shape()),
        (6, &[5, 3][..], &[4, 3][..])
    );
    AdamW::new(net.parameters(), AdamWOptions::default()).map(drop)
}

#[test]
fn parameters_start_as_in_pytorch() -> Result<()> {
    /// The mean, the standard deviation and the largest size.
    fn summary(x: &Tensor<f32>) -> Result<[f64; 3]> {
        let x = values(&x.into())?;
        let moment = |power| x.iter().map(|x| x.powi(power)).sum::<f64>() / x.len() as f64;
        Ok([moment(1), (moment(2) - moment(1).powi(2)).sqrt(), x.iter().fold(0.0, |most, x| x.abs().max(most))])
    }
    let rng = &Rng::new(fast(), 1)?;
    let layer = Linear::new(rng, 16, 4000)?;
    for parameter in [&layer.weight, layer.bias.as_ref().unwrap()] {
        let [mean, std, most] = summary(parameter)?;
        assert!(mean.abs() < 0.01 && (std - 0.25 / 3f64.sqrt()).abs() < 0.005 && (0.24..=0.25).contains(&most));
    }
    let [mean, std, _] = summary(&Embedding::new(rng, 100, 100)?.weight)?;
    assert!(mean.abs() < 0.04 && (std - 1.0).abs() < 0.03);
    let norm = LayerNorm::<f32>::new(fast(), 2)?;
    assert_eq!((norm.weight.to_vec()?, norm.bias.unwrap().to_vec()?, norm.eps), (vec![1.0; 2], vec![0.0; 2], 1e-5));
    assert_eq!(Linear::<f32>::new(rng, 0, 2)?.bias.unwrap().to_vec()?, [0.0; 2]);
    Ok(())
}

#[test]
fn bad_layers_are_refused() -> Result<()> {
    let x = Tensor::<f32>::zeros(fast(), [2, 3])?;
    refused(Linear::from_tensors(x.clone(), Some(vector(fast(), &[0.0; 3])?)), &["Linear", "`bias`", "[2]"]);
    refused(Linear::from_tensors(x.flatten(0, 1)?, None), &["Linear", "`weight`", "2 axes"]);
    refused(Embedding::from_tensor(x.flatten(0, 1)?), &["Embedding", "2 axes"]);
    refused(Dropout::new(&Rng::new(fast(), 0)?, 1.5), &["Dropout", "1.5"]);
    Ok(())
}

#[test]
fn dropout_follows_the_mode_of_its_model() -> Result<()> {
    let (model, x) = (vec![Dropout::new(&Rng::new(fast(), 0)?, 0.5)?], Tensor::<f32>::ones(fast(), [100])?);
    let drops = || model[0].forward(&x)?.to_vec().map(|y| y.contains(&0.0) && y.contains(&2.0));
    assert!(drops()?);
    model.eval();
    assert_eq!(model[0].forward(&x)?.to_vec()?, [1.0; 100]);
    model.train();
    assert!(drops()?);
    Ok(())
}

#[test]
fn a_frozen_layer_passes_gradients_on_and_stays_as_it_is() -> Result<()> {
    let rng = &Rng::new(fast(), 2)?;
    let model = [Linear::<f32>::new(rng, 3, 3)?, Linear::new(rng, 3, 1)?];
    let mut optimizer = AdamW::new(model.parameters(), AdamWOptions::default())?;
    let x = vector(fast(), &[1.0, 2.0, 3.0])?;
    let states = || Ok::<_, vulkern::Error>([bits(&model[0].state_dict())?, bits(&model[1].state_dict())?]);
    let mut moved = || {
        let before = states()?;
        optimizer.step(&model[1].forward(&model[0].forward(&x)?)?.backward()?)?;
        states().map(|after| [0, 1].map(|layer| before[layer] != after[layer]))
    };
    model[1].freeze();
    assert_eq!(moved()?, [true, false]);
    model.unfreeze();
    assert_eq!(moved()?, [true, true]);

    model[0].weight.freeze()?;
    assert!(!model[0].weight.is_tracked() && !model[0].weight.neg()?.is_tracked());
    refused(model[1].weight.neg()?.freeze(), &["freeze", "detach"]);
    model.freeze();
    refused(moved(), &["backward", "requires_grad"]);
    Ok(())
}

#[test]
fn a_derived_module_lists_its_fields() -> Result<()> {
    #[derive(Module)]
    struct Pair(Linear<f32>, Dropout);

    #[derive(Module)]
    struct Derived<T: vulkern::Float> {
        r#in: Vec<Pair>,
        #[module(rename = "LayerNorm")]
        norm: LayerNorm<T>,
        gain: Tensor<T>,
        absent: Option<Tensor<T>>,
        #[module(buffer, rename = "count")]
        seen: Tensor<u32>,
        #[module(skip)]
        _width: usize,
        mode: vulkern::nn::TrainingMode,
    }

    let rng = &Rng::new(fast(), 0)?;
    let net = Derived::<f32> {
        r#in: vec![Pair(Linear::without_bias(rng, 2, 2)?, Dropout::new(rng, 0.5)?)],
        norm: LayerNorm::without_bias(fast(), 2)?,
        gain: Tensor::ones(fast(), [2])?.requires_grad(),
        absent: None,
        seen: vector(fast(), &[0])?,
        _width: 2,
        mode: Default::default(),
    };
    assert_eq!(names(net.named_parameters()), ["in.0.0.weight", "LayerNorm.weight", "gain"]);
    assert_eq!(names(net.named_buffers()), ["count"]);
    net.eval();
    assert!(!net.mode.is_training());
    Ok(())
}

#[test]
fn a_derived_module_lists_collections_as_pytorch_does() -> Result<()> {
    use std::collections::BTreeMap;

    #[derive(Module)]
    struct Collections {
        list: Vec<Tensor<f32>>,
        pair: [Tensor<f32>; 2],
        gains: BTreeMap<&'static str, Tensor<f32>>,
        heads: BTreeMap<String, LayerNorm<f32>>,
    }

    let gain = || Tensor::ones(fast(), []).map(Tensor::requires_grad);
    let net = Collections {
        list: vec![gain()?],
        pair: [gain()?, gain()?],
        gains: [("a", gain()?)].into(),
        heads: [("depth".into(), LayerNorm::without_bias(fast(), 2)?)].into(),
    };
    assert_eq!(names(net.named_parameters()), ["list.0", "pair.0", "pair.1", "gains.a", "heads.depth.weight"]);
    Ok(())
}
