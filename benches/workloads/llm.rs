//! Language models: a decode step, packed attention, and products with packed weights.

use std::time::Instant;

use vulkern::models::{DecoderOptions, Llama, LlamaConfig};
use vulkern::{
    AttentionOptions, Device, PackedAttentionOptions, QuantFormat, QuantOptions, QuantTensor, Result, Rng, Tensor,
    bf16, f16,
};

use crate::workload::{Setup, Workload, check, dot, host, last, on_device, print_profile, random, sized};

/// `quant-FORMAT-ROWS`: with `-rotating` on weights that no cache holds, and with `-integer` on activations in q8_1.
macro_rules! workloads {
    ($($format:literal: $($rows:literal)*;)*) => {&[
        ("llama-decode", |device| decode(device, QuantFormat::Q8_0)),
        ("llama-decode-bf16", |device| decode(device, QuantFormat::Bf16)),
        ("packed-attention", packed_attention),
        ("attention-72", attention_72),
        $(
            $((concat!("quant-", $format, "-", $rows), |device| product(device, $format.parse()?, $rows, 1, false)),)*
            (concat!("quant-", $format, "-1-integer"), |device| product(device, $format.parse()?, 1, 1, true)),
            (concat!("quant-", $format, "-1-rotating"), |device| product(device, $format.parse()?, 1, 16, false)),
        )*
    ]};
}

pub const WORKLOADS: &[(&str, Setup)] = workloads! {
    "f16": 1 512;
    "bf16": 1 512;
    "q4_0": 1 512;
    "q8_0": 1 16 512;
    "q4_k": 1 2 4 16 32 512 2048;
    "q6_k": 1;
    "iq2_xs": 1;
};

/// Llama-3.2-1B's shape. The steps that are timed are at positions from 512 up, and it starts again after 64.
fn decode(device: &Device, format: QuantFormat) -> Result<Workload> {
    let [layers, width, hidden, heads, vocabulary, depth] =
        sized(device, [16, 2048, 8192, 32, 128_256, 512], [2, 256, 512, 4, 512, 16]);
    let config = serde_json::json!({
        "model_type": "llama", "num_hidden_layers": layers, "hidden_size": width, "intermediate_size": hidden,
        "num_attention_heads": heads, "num_key_value_heads": heads / 4, "vocab_size": vocabulary, "tie_word_embeddings": true,
    });
    let rng = Rng::new(device, 1)?;
    let model = Llama::<bf16>::from_weights(LlamaConfig::from_json(&config.to_string())?, |_, shape| match shape {
        [_] => rng.normal::<bf16>(shape, 1.0, 0.02)?.quantize(QuantFormat::Bf16),
        _ => rng.normal::<bf16>(shape, 0.0, 0.02)?.quantize(format),
    })?;
    let mut prompt = rng.randint::<i32>([depth], 0, vocabulary as i64)?.to_vec()?;
    let options = DecoderOptions::default().steps(64);
    let mut decoder = model.decoder(&[&prompt], options)?;

    // The whole sequence in one pass shares no product or attention kernel with the step.
    prompt.push(decoder.tokens().item()?);
    decoder.step()?;
    let whole = model.forward(&Tensor::from_slice(device, &prompt, [1, depth + 1])?)?;
    check(&host(decoder.logits())?, host(&last(&whole, 1)?)?, 0.08);
    print_profile(device, || decoder.step());
    Ok(Box::new(move |mut runs| {
        let mut elapsed = Default::default();
        while runs > 0 {
            if decoder.steps_left() == 0 {
                decoder = model.decoder(&[&prompt[..depth]], options)?;
            }
            let steps = runs.min(decoder.steps_left() as u64);
            let start = model.device().synchronize().map(|()| Instant::now())?;
            (0..steps).try_for_each(|_| decoder.step())?;
            model.device().synchronize()?;
            (elapsed, runs) = (elapsed + start.elapsed(), runs - steps);
        }
        Ok(elapsed)
    }))
}

/// Lengths that rise evenly from 16 to 512, as in benches/peer_llm.py.
fn packed_attention(device: &Device) -> Result<Workload> {
    let [batch, longest, width, heads] = sized(device, [64, 512, 768, 12], [3, 48, 64, 4]);
    let lengths: Vec<_> = (0..batch).map(|i| 16 + i * (longest - 16) / (batch - 1)).collect();
    let packed = random::<f16>(device, 1, [batch, longest, width])?.remove_padding(&lengths)?;
    let (weights, bias) =
        (random::<f16>(device, 2, [width, 3 * width])?.mul(0.03)?, random::<f16>(device, 3, [3 * width])?);
    let own = packed
        .tokens
        .slice(0, -(longest as isize).., 1)?
        .cast::<f32>()?
        .matmul(&weights.cast()?)?
        .add(&bias.cast()?)?;
    let part = |i| own.narrow(1, i * width, width)?.split_heads(heads);
    let scores = last(&part(0)?, 1)?.matmul(&part(1)?.transpose(1, 2)?)?.div(((width / heads) as f32).sqrt())?;
    let expected = host(&scores.softmax(-1)?.matmul(&part(2)?)?)?;
    let attend = move || {
        packed.tokens.packed_attention(
            &weights,
            &bias,
            &packed.token_offset,
            &packed.cumulative,
            PackedAttentionOptions::new(heads),
        )
    };
    check(&host(&last(&attend()?, 0)?)?, expected, 2e-3);
    Ok(on_device(device, attend))
}

fn attention_72(device: &Device) -> Result<Workload> {
    let one = |seed| random::<f16>(device, seed, sized(device, [16, 5776, 72], [1, 76, 72]));
    let (q, k, v) = (one(1)?, one(2)?, one(3)?);
    let scores = last(&q, 1)?.cast::<f32>()?.matmul(&k.cast()?.transpose(1, 2)?)?.div(72f32.sqrt())?;
    let expected = host(&scores.softmax(-1)?.matmul(&v.cast()?)?)?;
    let attend = move || q.attention(&k, &v, AttentionOptions::default());
    check(&host(&last(&attend()?, 1)?)?, expected, 2e-3);
    Ok(on_device(device, attend))
}

/// As ggml's `test-backend-ops perf`: many products in one graph, with a barrier after each, by the wall clock.
fn product(device: &Device, format: QuantFormat, rows: usize, copies: usize, integer: bool) -> Result<Workload> {
    let [n, k, rows, repeats] = sized(device, [4096, 14_336, rows, 64], [32, 512, rows.min(16), 2]);
    let make = |seed| match format.is_writable() {
        true => random::<f16>(device, seed, [n, k])?.quantize(format),
        false => {
            // With these bits clear, any byte can be the exponent of a scale.
            let bytes =
                Rng::new(device, seed)?.randint::<u8>([n * format.row_bytes(k).unwrap_or(0)], 0, 256)?.to_vec()?;
            let tamed: Vec<u8> = bytes.chunks(2).flat_map(|pair| [pair[0], pair[1] & 0x8f]).collect();
            QuantTensor::from_bytes(device, format, [n, k], &tamed)
        }
    };
    let weights: Vec<_> = (0..copies.min(repeats) as u64).map(make).collect::<Result<_>>()?;
    let x = random::<f16>(device, 99, [rows, k])?;
    let values = host(&weights[0].dequantize::<f32>()?.slice(0, -32.., 1)?)?;
    let options = QuantOptions::default().integer_dot(integer);
    let y = x.quant_matmul_with(&weights[0], options)?;
    let row = host(&last(&x, 0)?)?;
    check(
        &host(&last(&y, 0)?.slice(1, -32.., 1)?)?,
        values.chunks(k).map(|weights| dot(weights, &row)),
        if integer { 1.5e-2 } else { 2e-3 },
    );

    // Each product adds the one before, so none overlaps another.
    let next = |y: Tensor<f16>, weight| x.quant_matmul_with(weight, options.residual(&y));
    let graph = device.capture(|| weights.iter().cycle().take(repeats).try_fold(y, next))?;
    print_profile(device, || graph.replay());
    let device = device.clone();
    Ok(Box::new(move |runs| {
        let replays = runs.div_ceil(repeats as u64);
        let start = device.synchronize().map(|()| Instant::now())?;
        (0..replays).try_for_each(|_| graph.replay())?;
        device.synchronize()?;
        Ok(start.elapsed().mul_f64(runs as f64 / (replays * repeats as u64) as f64))
    }))
}
