//! Turns the vocabulary of a GGUF file into a `tokenizer.json`.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Value, json};

use super::Tokenizer;
use crate::Result;
use crate::io::{Gguf, GgufValue};
use crate::models::settings::Settings;

/// How text is cut before its bytes are merged.
#[derive(Clone, Copy, PartialEq)]
enum Words {
    Gpt2,
    /// As GPT-2, with each digit alone.
    Digits,
    Llama3,
}

const WORDS: &[(&str, Words)] = &[
    ("gpt-2", Words::Gpt2),
    ("smollm", Words::Digits),
    ("starcoder", Words::Digits),
    ("refact", Words::Digits),
    ("llama-bpe", Words::Llama3),
    ("llama3", Words::Llama3),
    ("llama-v3", Words::Llama3),
];
const LLAMA3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
/// GGUF's types of token that are matched whole in a text.
const UNKNOWN: i128 = 2;
const CONTROL: i128 = 3;
const USER_DEFINED: i128 = 4;
/// SentencePiece's tokens have at most 16 characters by default, and finding a token's merges takes its length squared.
const MAX_MERGED_BYTES: usize = 512;

pub fn read(path: &Path) -> Result<Tokenizer> {
    let gguf = Gguf::open(path)?;
    let settings = Settings::of_gguf(path, &gguf);
    let by_bytes = settings.choice("tokenizer.ggml.model", None, &[("gpt2", true), ("llama", false)])?;
    let text = |value| if let GgufValue::Text(text) = value { Some(text.into_owned()) } else { None };
    let tokens = list(&gguf, &settings, "tokenizer.ggml.tokens", text)?;
    let kinds = list(&gguf, &settings, "tokenizer.ggml.token_type", |value| match value {
        GgufValue::Integer(kind) => Some(kind),
        _ => None,
    })?;
    let vocabulary: HashMap<&str, usize> = tokens.iter().map(String::as_str).zip(0..).collect();
    let token = |name: &str| {
        let id = settings.get(&format!("tokenizer.ggml.{name}_token_id")).as_u64()? as usize;
        Some((id, tokens.get(id)?))
    };

    let (mut whole, starts) = if by_bytes {
        let words = settings.choice("tokenizer.ggml.pre", Some("gpt-2"), WORDS)?;
        (byte_level(words, list(&gguf, &settings, "tokenizer.ggml.merges", text)?), words == Words::Llama3)
    } else {
        let scores = list(&gguf, &settings, "tokenizer.ggml.scores", |value| match value {
            GgufValue::Float(score) => Some(score),
            _ => None,
        })?;
        let spaced = settings.flag("tokenizer.ggml.add_space_prefix", true)?;
        (sentence_piece(&tokens, &scores, &vocabulary, spaced), true)
    };
    whole["model"]["vocab"] = json!(vocabulary);
    whole["model"]["unk_token"] = json!(token("unknown").filter(|_| !by_bytes).map(|(_, text)| text));
    let added =
        tokens.iter().zip(kinds).zip(0..).filter(|((_, kind), _)| matches!(*kind, UNKNOWN | CONTROL | USER_DEFINED));
    let added = added.map(|((content, kind), id)| {
        json!({ "id": id, "content": content, "special": kind != USER_DEFINED,
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false })
    });
    whole["added_tokens"] = added.collect();
    if let (true, Some((id, text))) = (settings.flag("tokenizer.ggml.add_bos_token", starts)?, token("bos")) {
        let single =
            json!([{ "SpecialToken": { "id": text, "type_id": 0 } }, { "Sequence": { "id": "A", "type_id": 0 } }]);
        whole["post_processor"] = json!({ "type": "TemplateProcessing", "single": single, "pair": single,
            "special_tokens": { text: { "id": text, "ids": [id], "tokens": [text] } } });
    }
    Ok(Tokenizer {
        template: settings.get("tokenizer.chat_template").as_str().map(String::from),
        ends: ["bos", "eos"].map(|name| token(name).map(|(_, text)| text.clone()).unwrap_or_default()),
        ..Tokenizer::parse(path, &whole.to_string())?
    })
}

fn list<'a, V>(
    gguf: &'a Gguf,
    settings: &Settings,
    key: &str,
    read: impl Fn(GgufValue<'a>) -> Option<V>,
) -> Result<Vec<V>> {
    let values =
        if let Some(GgufValue::Array(values)) = gguf.metadata(key) { values.map(read).collect() } else { None };
    values.ok_or_else(|| settings.refuse(key, "a list of the type that GGUF prescribes"))
}

fn byte_level(words: Words, merges: Vec<String>) -> Value {
    let bytes = json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": words != Words::Llama3 });
    let steps = match words {
        Words::Gpt2 => json!([bytes]),
        Words::Digits => json!([{ "type": "Digits", "individual_digits": true }, bytes]),
        Words::Llama3 => {
            json!([{ "type": "Split", "pattern": { "Regex": LLAMA3 }, "behavior": "Isolated", "invert": false }, bytes])
        }
    };
    let merges: Vec<_> = merges.iter().map(|merge| merge.split_once(' ')).collect();
    json!({
        "pre_tokenizer": { "type": "Sequence", "pretokenizers": steps },
        "decoder": bytes,
        "model": { "type": "BPE", "merges": merges, "ignore_merges": words == Words::Llama3 },
    })
}

/// SentencePiece joins the neighbours that make the token of the highest score, so every cut of a token is a merge.
fn sentence_piece(tokens: &[String], scores: &[f64], vocabulary: &HashMap<&str, usize>, spaced: bool) -> Value {
    let mut ranked: Vec<_> = tokens.iter().zip(scores).filter(|(token, _)| token.len() <= MAX_MERGED_BYTES).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(a.1));
    let cuts = ranked.iter().flat_map(|(token, _)| token.char_indices().skip(1).map(|(at, _)| token.split_at(at)));
    let merges: Vec<_> =
        cuts.filter(|(left, right)| vocabulary.contains_key(left) && vocabulary.contains_key(right)).collect();
    let replace = |from, to| json!({ "type": "Replace", "pattern": { "String": from }, "content": to });
    let strip = json!({ "type": "Strip", "content": " ", "start": u8::from(spaced), "stop": 0 });
    json!({
        "normalizer": { "type": "Sequence", "normalizers": [{ "type": "Prepend", "prepend": if spaced { " " } else { "" } }, replace(" ", "▁")] },
        "decoder": { "type": "Sequence", "decoders": [replace("▁", " "), { "type": "ByteFallback" }, { "type": "Fuse" }, strip] },
        "model": { "type": "BPE", "merges": merges, "byte_fallback": true, "fuse_unk": true },
    })
}
