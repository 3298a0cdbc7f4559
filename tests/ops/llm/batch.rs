//! Continuous batching. What a sequence gets alone, in one pass, is held to `transformers` in architectures.rs.

use vulkern::models::{Batch, BatchOptions, Llama, LlamaOptions, SequenceId, SequenceOptions};
use vulkern::{Error, QuantFormat, Sampling};

use super::architectures::{VOCABULARY, changed, expected, ids, path, some_devices};
use super::{expect_near, model_share, names};
use crate::harness::*;

/// In the tiny Qwen3.5 and Gemma 4, PyTorch's own `f32` is up to 7e-6 from its `f64` on one token, five times as far as in
/// Qwen2. Here both sides are in `f32`.
const SENSITIVE: f64 = 3e-5;

fn load<T: Float>(device: &Device, name: &str) -> Result<Llama<T>> {
    Llama::load(device, path(name), LlamaOptions::default())
}

fn small(pages: usize) -> BatchOptions {
    BatchOptions::default().pages(pages).page_size(4).context(24).chunk(11).cache(QuantFormat::F32)
}

fn endless<'a>() -> SequenceOptions<'a> {
    SequenceOptions::default().stop_tokens(&[])
}

fn drawn<T: Float>(batch: &mut Batch<T>) -> Result<Vec<SequenceId>> {
    batch.step()?.into_iter().map(|(id, drawn)| drawn.map(|_| id)).collect()
}

#[test]
fn sequences_that_come_go_and_rewind_get_the_logits_that_they_get_alone() {
    // Audit would find two writers of a page.
    come_go_and_rewind("qwen2_windowed", both_modes().into(), model_share::<f32>());
}

#[test]
fn so_do_those_with_recurrent_layers() {
    come_go_and_rewind("qwen3_5", some_devices(), SENSITIVE);
}

#[test]
fn so_do_those_whose_layers_share_keys() {
    come_go_and_rewind("gemma4", some_devices(), SENSITIVE);
}

#[test]
fn a_windowed_layer_keeps_only_the_pages_near_its_window() -> Result<()> {
    let (text, logits) = (ids(), expected("mistral/logits"));
    let mut batch = load::<f32>(both_modes()[1], "mistral")?.batch(small(6).chunk(2))?;
    let id = batch.join(&text[..23], endless())?;
    // The rewind goes back past what is kept, so its tokens are read again.
    for length in [23, 9] {
        batch.rewind(id, length)?;
        let drawn = loop {
            let mut outcomes = batch.step()?;
            // A window of 5 and a chunk of 2 touch at most three pages of 4.
            assert!((1..=3).contains(&batch.window_pages()), "{} pages", batch.window_pages());
            if let Some((_, drawn)) = outcomes.pop() {
                break drawn?;
            }
        };
        assert_eq!(batch.free_pages(), 6 - length.div_ceil(4));
        let wanted = &logits[(length - 1) * VOCABULARY..][..VOCABULARY];
        expect_near("the logits", &drawn.logits, wanted, model_share::<f32>())?;
    }
    Ok(())
}

fn come_go_and_rewind(name: &str, devices: Vec<&Device>, share: f64) {
    on(devices, |device| {
        let (model, text) = (load::<f32>(device, name)?, ids());
        let (mut batch, mut rng) = (model.batch(small(14))?, fastrand::Rng::with_seed(1));
        let (mut live, mut checked, mut refused) = (Vec::<(SequenceId, Vec<i32>)>::new(), 0, 0);
        for seed in 0..70 {
            let at = rng.usize(..live.len().max(1));
            match rng.u8(..8) {
                _ if live.len() < 2 || live.len() < 4 && rng.bool() => {
                    let prompt = text[..rng.usize(1..18)].to_vec();
                    let sampling = Sampling::default().temperature(2.0).seed(seed);
                    live.push((batch.join(&prompt, endless().sampling(sampling))?, prompt));
                }
                0 | 1 => assert_eq!(batch.leave(live[at].0)?, live.remove(at).1),
                2 | 3 => {
                    let (id, tokens) = &mut live[at];
                    tokens.truncate(rng.usize(1..=tokens.len()));
                    batch.rewind(*id, tokens.len())?;
                }
                4 | 5 if live[at].1.len() < 20 => {
                    let more = &text[rng.usize(20..=24)..];
                    batch.extend(live[at].0, more)?;
                    live[at].1.extend(more);
                }
                _ => {}
            }
            for (id, outcome) in batch.step()? {
                let tokens = &mut live.iter_mut().find(|(own, _)| *own == id).unwrap().1;
                let Ok(drawn) = outcome else {
                    assert!(matches!(outcome, Err(Error::Limit { .. })), "{outcome:?}");
                    refused += 1;
                    continue;
                };
                // Later tokens change no logits, and one length needs few pipelines.
                let padded = [&tokens[..], &text[tokens.len()..]].concat();
                let alone =
                    model.forward(&Tensor::from_slice(device, &padded, [1, 24])?)?.narrow(1, tokens.len() - 1, 1)?;
                expect_near("the logits", &drawn.logits, &Array::read(&alone)?.values, share)?;
                tokens.push(drawn.token);
                checked += 1;
            }
        }
        assert!(checked > 100 && refused > 0, "{checked} draws, {refused} errors");
        live.into_iter().try_for_each(|(id, tokens)| batch.leave(id).map(|own| assert_eq!(own, tokens)))?;
        assert_eq!([batch.free_pages(), batch.window_pages()], [14, 0]);
        Ok(())
    });
}

#[test]
fn a_common_prefix_is_read_and_stored_once() {
    on(some_devices(), |device| {
        let (text, logits) = (ids(), expected("gemma2/logits"));
        let mut batch = load::<f16>(device, "gemma2")?.batch(small(8).cache(QuantFormat::F16))?;
        let first = batch.join(&text[..18], endless())?;
        assert_eq!([drawn(&mut batch)?, drawn(&mut batch)?], [vec![], vec![first]], "17 tokens take two chunks");
        batch.pause(first)?;
        batch.join(&text[..20], endless())?;
        let second = batch.step()?.remove(0).1?;
        expect_near("the logits", &second.logits, &logits[19 * VOCABULARY..][..VOCABULARY], model_share::<f16>())?;
        assert_eq!(batch.free_pages(), 2, "four pages are shared, and each sequence has one of its own");
        Ok(())
    });
}

#[test]
fn experts_and_sinks_match_transformers_in_a_padded_batch_with_a_split_cache() -> Result<()> {
    let model = changed("gpt_oss", serde_json::json!({ "max_position_embeddings": 2048 }), &[])?;
    let (text, logits, mut batch) =
        (ids(), expected("gpt_oss/logits"), model.batch(small(16).context(2048).chunk(64))?);
    let lengths = [22, 1, 11];
    lengths.iter().try_for_each(|&length| batch.join(&text[..length], endless()).map(drop))?;
    let outcomes = batch.step()?;
    assert_eq!(outcomes.len(), 3);
    outcomes.into_iter().zip(lengths).try_for_each(|((_, drawn), length)| {
        expect_near(
            "the logits",
            &drawn?.logits,
            &logits[(length - 1) * VOCABULARY..][..VOCABULARY],
            model_share::<f32>(),
        )
    })
}

#[test]
fn a_lack_of_pages_stops_one_sequence_until_there_are_some() -> Result<()> {
    let (text, mut batch) = (ids(), load::<f32>(both_modes()[1], "qwen2_windowed")?.batch(small(3))?);
    let (first, second) = (batch.join(&text[..5], endless())?, batch.join(&text[5..9], endless())?);
    assert_eq!(drawn(&mut batch)?, [first, second]);
    let mut outcomes = batch.step()?;
    names(outcomes.remove(1).1, "4 is past the limit of 3 pages");
    assert!(outcomes[0].1.is_ok());
    assert_eq!(drawn(&mut batch)?, [first]);
    batch.leave(first)?;
    batch.extend(second, &[])?;
    assert_eq!(drawn(&mut batch)?, [second]);
    Ok(())
}

#[test]
fn draws_do_not_depend_on_the_place_in_the_batch_and_end_at_a_stop_token() -> Result<()> {
    let (model, text) = (load::<f32>(both_modes()[1], "qwen2_windowed")?, ids());
    let answer = |neighbours: usize, seed, stop_tokens| {
        let mut batch = model.batch(small(16))?;
        (0..neighbours).try_for_each(|i| batch.join(&text[i..i + 2], endless()).map(drop))?;
        let sampling = Sampling::default().temperature(1.5).top_k(12).repetition_penalty(1.2).seed(seed);
        let id = batch.join(&text[..3], endless().sampling(sampling).stop_tokens(stop_tokens))?;
        (0..8).try_for_each(|_| drawn(&mut batch).map(drop))?;
        batch.leave(id).map(|tokens| tokens[3..].to_vec())
    };
    let alone = answer(0, 1, &[])?;
    assert_eq!(answer(2, 1, &[])?, alone);
    assert_ne!(answer(0, 2, &[])?, alone);
    let stop = alone.iter().position(|&token| token == alone[4]).unwrap();
    assert_eq!(answer(1, 1, &alone[4..5])?, alone[..=stop]);
    Ok(())
}

#[test]
fn bad_arguments() -> Result<()> {
    let model = load::<f32>(both_modes()[1], "qwen2_windowed")?;
    names(model.batch(small(0)), "`pages`");
    let mut batch = model.batch(small(2))?;
    names(batch.join(&[], endless()), "an empty one");
    names(batch.join(&[24], endless()), "tokens below 24");
    names(batch.join(&[1; 25], endless()), "25 is past the limit of 24");
    names(batch.join(&[1], endless().sampling(Sampling::default().min_p(2.0))), "`min_p`");
    let id = batch.join(&[1, 2], endless())?;
    names(batch.extend(id, &[1; 23]), "25 is past the limit of 24");
    names(batch.rewind(id, 0), "`keep`");
    names(batch.rewind(id, 3), "`keep`");
    batch.leave(id)?;
    names(batch.extend(id, &[]), "a sequence of this batch");
    assert!(batch.step()?.is_empty());
    Ok(())
}
