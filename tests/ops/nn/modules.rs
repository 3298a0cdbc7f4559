//! Whole modules with PyTorch's state: their names, their results and their gradients.

use vulkern::nn::{
    Conv1d, Conv3d, ConvTranspose1d, ConvTranspose2d, GroupNorm, InstanceNorm, Module, MultiheadAttention, Sequential,
    TransformerEncoderLayer, TransformerOptions,
};
use vulkern::{Activation, AttentionOptions, Conv3dOptions, ConvOptions, Rng};

use crate::harness::*;

fn check<M: Module>(
    name: &str,
    make: impl Fn(&Rng) -> Result<M>,
    call: impl Fn(&M, &Tensor<f32>) -> Result<Tensor<f32>>,
) {
    let arrays = read_fixture("modules", &format!("{name}/"));
    on([both_modes()[0]], |device| {
        let module = make(&Rng::new(device, 0)?)?;
        let get = |key: &str| arrays[key].1.upload::<f32>(device, Layout::Contiguous);
        let state = module.state_dict();
        assert!(state.keys().eq(arrays.keys().filter_map(|key| key.strip_prefix("state/"))), "{:?}", state.keys());
        for (key, tensor) in &state {
            let value = get(&format!("state/{key}"))?;
            assert_eq!(tensor.shape(), value.shape(), "{key}");
            tensor.downcast().unwrap().copy_from(&value)?;
        }
        let y = call(&module, &get("x")?)?;
        // Several layers of `f32` lie between the input and a gradient.
        let tolerance = Tolerance::Through(1e-5);
        expect(name, &y, &arrays["y"].1, tolerance)?;
        let gradients = y.square()?.sum(..)?.backward()?;
        module.named_parameters().into_iter().try_for_each(|(key, parameter)| {
            let gradient = gradients.get(&parameter.downcast::<f32>().unwrap()).unwrap();
            expect(&key, &gradient, &arrays[&format!("gradient/{key}")].1, tolerance)
        })
    });
}

#[test]
fn convolutions_and_norms_in_a_sequence() {
    let plain = ConvOptions::default();
    let line = |rng: &Rng| {
        let start = Sequential::new().layer(Conv1d::without_bias(rng, 2, 4, 3, plain)?).layer(GroupNorm::new(
            rng.device(),
            2,
            4,
        )?);
        Ok(start.function(Tensor::tanh).layer(ConvTranspose1d::new(rng, 4, 2, 3, plain.stride(2).groups(2))?))
    };
    check("line", line, Sequential::forward);
    let plane = |rng: &Rng| {
        let start = Sequential::new().layer(ConvTranspose2d::without_bias(rng, 2, 3, [2, 3], plain)?);
        Ok(start.layer(InstanceNorm::affine(rng.device(), 3)?).function(Tensor::tanh))
    };
    check("plane", plane, Sequential::forward);
    check("volume", |rng| Conv3d::new(rng, 2, 3, [2, 1, 2], Conv3dOptions::default()), Conv3d::forward);
}

#[test]
fn attention_and_transformer_blocks() {
    let plain = AttentionOptions::default();
    check(
        "attention",
        |rng| MultiheadAttention::new(rng, 16, 2, 0.0),
        |layer, x| layer.forward(&x.narrow(1, 0, 2)?, x, &x.neg()?, plain),
    );
    let options = TransformerOptions::default().dim_feedforward(8);
    // In evaluation the default dropout does nothing.
    let evaluating = |rng: &Rng| TransformerEncoderLayer::new(rng, 16, 2, options).inspect(Module::eval);
    check("post_norm", evaluating, TransformerEncoderLayer::forward);
    let options = options.dropout(0.0).activation(Activation::Gelu).norm_first(true);
    check(
        "pre_norm",
        |rng| TransformerEncoderLayer::new(rng, 16, 2, options),
        |layer, x| layer.forward_with(x, plain.causal(true)),
    );
}

#[cfg(feature = "sequence")]
#[test]
fn recurrent_stacks() {
    use vulkern::nn::{Gru, Lstm, RecurrentOptions};

    let joined = |parts: &[Tensor<f32>]| {
        Tensor::concat(&parts.iter().map(|part| part.flatten(0, -1)).collect::<Result<Vec<_>>>()?, 0)
    };
    let options = RecurrentOptions::default().num_layers(2);
    check(
        "lstm",
        |rng| Lstm::new(rng, 3, 4, options.bidirectional(true)),
        |lstm, x| {
            let (_, (h, c)) = lstm.forward(x, None)?;
            let (y, (h, c)) = lstm.forward(x, Some((&h, &c)))?;
            joined(&[y, h, c])
        },
    );
    check(
        "gru",
        |rng| Gru::new(rng, 3, 4, options.bias(false)),
        |gru, x| {
            let (y, h) = gru.forward(x, Some(&gru.forward(x, None)?.1))?;
            joined(&[y, h])
        },
    );
}

#[test]
fn bad_sizes_name_their_layer() -> Result<()> {
    let rng = &Rng::new(both_modes()[0], 0)?;
    refused!(MultiheadAttention::<f32>::new(rng, 10, 3, 0.0), Argument, "MultiheadAttention");
    let x = ones([2, 5]);
    refused!(
        MultiheadAttention::new(rng, 4, 2, 0.0)?.forward(&x, &x, &x, Default::default()),
        Shape,
        "MultiheadAttention"
    );
    refused!(GroupNorm::<f32>::new(rng.device(), 3, 4), Argument, "GroupNorm");
    refused!(Conv1d::<f32>::new(rng, 3, 4, 1, ConvOptions::default().groups(2)), Argument, "Conv1d");
    Ok(())
}
