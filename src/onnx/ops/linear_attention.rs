//! Linear attention with a decay and a delta rule, a token at a time.

use crate::onnx::call::size;
use crate::onnx::graph::{Call, Op};
use crate::onnx::host::ensure;
use crate::onnx::value::Value;
use crate::{Result, Tensor};

pub const OPS: &[Op] = &[Op::many(
    "LinearAttention",
    [6, 3],
    // `chunk_size` is a hint that changes no result.
    "chunk_size kv_num_heads q_num_heads v_num_heads scale update_rule=linear|gated|delta|gated_delta",
    linear_attention,
)];

fn linear_attention(call: &Call) -> Result<Vec<Value>> {
    let rule = call.text_or("update_rule", "gated_delta")?;
    let given = [4, 5].map(|at| call.optional(at).is_some());
    ensure!(
        given == [rule.contains("gated"), rule.contains("delta")],
        "its decay and beta do not suit the rule `{rule}`"
    );
    let ([batch, tokens, _], query_heads, key_heads) =
        (call.input(0)?.dims()?, call.count("q_num_heads")?, call.count("kv_num_heads")?);
    let heads = Some(size(call.int_or("v_num_heads", 0)?)?).filter(|&heads| heads > 0).unwrap_or(key_heads);
    // [batch, tokens, `count`, size], with each head repeated until there are at least `heads`.
    let in_heads = |at: usize, count: usize| {
        let x = call.input(at)?;
        let x = call.typed::<f32>(&x.reshape(&[batch, tokens, count, x.dims::<3>()?[2] / count])?)?;
        if count < heads { x.repeat_interleave(heads / count, 2) } else { Ok(x) }
    };
    let (q, k, v) = (in_heads(0, query_heads)?, in_heads(1, key_heads)?, in_heads(2, heads)?);
    let (output_heads, key_size, value_size) = (q.shape()[2], k.shape()[3], v.shape()[3]);
    let q = q.reshape([batch, tokens, heads, output_heads / heads, key_size])?;
    let decay = given[0].then(|| in_heads(4, heads)?.exp()).transpose()?;
    let beta = call.optional_tensor::<f32>(5)?;
    let mut state = call
        .optional_tensor(3)?
        .map_or_else(|| Tensor::<f32>::zeros(call.device(), [batch, heads, key_size, value_size]), Ok)?;
    let mut outputs = vec![Tensor::zeros(call.device(), [batch, 0, output_heads * value_size])?];
    let mut states = vec![Tensor::zeros(call.device(), [batch, 0, heads, key_size, value_size])?];
    for token in 0..tokens as isize {
        let (key, mut update) = (k.select(1, token)?.unsqueeze(3)?, v.select(1, token)?.unsqueeze(2)?);
        if let Some(decay) = &decay {
            state = state.mul(decay.select(1, token)?.unsqueeze(3)?)?;
        }
        if let Some(beta) = &beta {
            update = update
                .sub(state.mul(&key)?.sum_keepdim(2)?)?
                .mul(beta.select(1, token)?.unsqueeze(2)?.unsqueeze(3)?)?;
        }
        state = state.add(key.mul(update)?)?;
        outputs.push(q.select(1, token)?.matmul(&state)?.reshape([batch, 1, output_heads * value_size])?);
        states.extend(call.wants(2).then(|| state.unsqueeze(1)).transpose()?);
    }
    let scale = call.float("scale")?.filter(|&scale| scale != 0.0).unwrap_or((key_size as f32).sqrt().recip());
    let (dtype, state_type) = (call.input(0)?.dtype(), call.optional(3).unwrap_or(call.input(0)?).dtype());
    let results = [
        (Tensor::concat(&outputs, 1)?.mul(scale)?, dtype),
        (state, state_type),
        (Tensor::concat(&states, 1)?, state_type),
    ];
    results.into_iter().map(|(y, dtype)| Value::from(y).cast(dtype)).collect()
}
