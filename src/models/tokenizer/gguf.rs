//! Turns the vocabulary of a GGUF file into a `tokenizer.json`.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Value, json};

use super::{Pieces, Tokenizer};
use crate::Result;
use crate::io::{Gguf, GgufValue};
use crate::models::settings::Settings;

/// What a vocabulary's tokens are made of.
#[derive(Clone, Copy, PartialEq)]
enum Model {
    /// Bytes, merged by rank.
    Bytes,
    /// Characters, merged by score.
    SentencePiece,
    /// Characters, merged by rank, in a text that is not cut into words.
    Characters,
}

/// How text is cut before its bytes are merged.
#[derive(Clone, Copy, PartialEq)]
enum Words {
    Gpt2,
    /// As GPT-2, with each digit alone.
    Digits,
    Llama3,
    /// By this pattern, and always through the merges, even where a word is a token.
    Pattern(&'static str),
    Tekken,
    /// What llama.cpp does for a file that does not say.
    Unnamed,
}

const WORDS: &[(&str, Words)] = &[
    ("default", Words::Unnamed),
    ("gpt-2", Words::Gpt2),
    ("smollm", Words::Digits),
    ("starcoder", Words::Digits),
    ("refact", Words::Digits),
    ("llama-bpe", Words::Llama3),
    ("llama3", Words::Llama3),
    ("llama-v3", Words::Llama3),
    ("smaug-bpe", Words::Pattern(LLAMA3)),
    ("dbrx", Words::Pattern(LLAMA3)),
    ("qwen2", Words::Pattern(QWEN2)),
    ("deepseek-r1-qwen", Words::Pattern(QWEN2)),
    ("qwen35", Words::Pattern(QWEN35)),
    ("gpt-4o", Words::Pattern(GPT4O)),
    ("tekken", Words::Tekken),
    ("olmo", Words::Gpt2),
];
const LLAMA3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN2: &str =
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN35: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*",
    r"|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const GPT4O: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const TEKKEN: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+",
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*",
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const UNNAMED: [&str; 4] = [
    r"[\p{P}$+<=>^~|]+",
    r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)",
    r"\p{N}+",
    "[0-9]{3}",
];
/// GGUF's types of token. The last three are matched whole in a text.
const NORMAL: i128 = 1;
const UNKNOWN: i128 = 2;
const CONTROL: i128 = 3;
const USER_DEFINED: i128 = 4;
/// Tokens that llama.cpp takes for control tokens that end a text, whatever a file says of them.
const END_TEXTS: &[&str] = &[
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|end|>",
    "<|return|>",
    "<|call|>",
    "<|endoftext|>",
    "<end_of_turn>",
    "<turn|>",
    "<|tool_response>",
    "<end_of_utterance>",
    "</s>",
    "<eos>",
    "<EOT>",
    "_<EOT>",
    "[EOT]",
    "[EOS]",
    "<｜end▁of▁sentence｜>",
    "<|fim_pad|>",
    "<fim-pad>",
    "<fim_pad>",
    "<PAD>",
    "<|fim_repo|>",
    "<|repo_name|>",
    "<fim-repo>",
    "<REPO>",
    "<reponame>",
    "<|file_sep|>",
];

/// The id under `tokenizer.ggml.NAME_token_id`, or SentencePiece's usual one.
fn named_id(settings: &Settings, name: &str) -> Result<Option<i32>> {
    let usual = ["unknown", "bos", "eos"]
        .iter()
        .position(|&own| own == name)
        .filter(|_| settings.get("tokenizer.ggml.model") == "llama");
    Ok(settings.tokens(&format!("tokenizer.ggml.{name}_token_id"))?.first().copied().or(usual.map(|id| id as i32)))
}

/// The tokens at which llama.cpp stops.
pub fn end_tokens(gguf: &Gguf, settings: &Settings) -> Result<Vec<i32>> {
    let named = ["eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"].map(|name| named_id(settings, name));
    let mut ids: Vec<i32> = named.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
    if let Some(GgufValue::Array(tokens)) = gguf.metadata("tokenizer.ggml.tokens") {
        let end = |(token, id)| match token {
            GgufValue::Text(text) => END_TEXTS.iter().find(|end| **end == text).map(|&end| (end, id)),
            _ => None,
        };
        let ends: Vec<(&str, i32)> = tokens.zip(0..).filter_map(end).collect();
        let id_of = |text| ends.iter().find(|(end, _)| *end == text).map(|&(_, id)| id);
        ids.extend(ends.iter().map(|&(_, id)| id));
        // In gpt-oss's format, that token ends only one message of an answer.
        if id_of("<|return|>").and(id_of("<|call|>")).is_some() {
            ids.retain(|&id| Some(id) != id_of("<|end|>"));
        }
        // For Gemma 4, that one is only HTML.
        if id_of("<|tool_response>").is_some() {
            ids.retain(|&id| Some(id) != id_of("</s>"));
        }
    }
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

pub fn read(path: &Path) -> Result<Tokenizer> {
    let gguf = Gguf::open(path)?;
    let settings = Settings::of_gguf(path, &gguf);
    let models = [("gpt2", Model::Bytes), ("llama", Model::SentencePiece), ("gemma4", Model::Characters)];
    let model = settings.choice("tokenizer.ggml.model", None, &models)?;
    let text = |value| if let GgufValue::Text(text) = value { Some(text.into_owned()) } else { None };
    let tokens = list(&gguf, &settings, "tokenizer.ggml.tokens", text)?;
    let mut kinds = list(&gguf, &settings, "tokenizer.ggml.token_type", |value| match value {
        GgufValue::Integer(kind) => Some(kind),
        _ => None,
    })?;
    let expect_each = |key: &str, len| {
        if len == tokens.len() { Ok(()) } else { Err(settings.refuse(key, "as long as the list of tokens")) }
    };
    expect_each("tokenizer.ggml.token_type", kinds.len())?;
    kinds
        .iter_mut()
        .zip(&tokens)
        .filter(|(_, token)| END_TEXTS.contains(&token.as_str()) && (model != Model::Characters || *token != "</s>"))
        .for_each(|(kind, _)| *kind = CONTROL);
    let vocabulary: HashMap<&str, usize> = tokens.iter().map(String::as_str).zip(0..).collect();
    let id = |name: &str| {
        named_id(&settings, name).map(|id| id.map(|id| id as u32).filter(|&id| (id as usize) < tokens.len()))
    };

    let (mut whole, pieces, starts) = if model == Model::Characters {
        let mut whole = sentence_piece(false);
        let merges = list(&gguf, &settings, "tokenizer.ggml.merges", text)?;
        let merges: Vec<_> = merges.iter().map(|merge| merge.split_once(' ')).collect();
        whole["model"] = json!({ "type": "BPE", "merges": merges, "byte_fallback": true });
        (whole, None, true)
    } else if model == Model::Bytes {
        let words = settings.choice("tokenizer.ggml.pre", Some("default"), WORDS)?;
        (
            byte_level(words, list(&gguf, &settings, "tokenizer.ggml.merges", text)?),
            None,
            matches!(words, Words::Llama3 | Words::Tekken),
        )
    } else {
        let scores = list(&gguf, &settings, "tokenizer.ggml.scores", |value| match value {
            GgufValue::Float(score) => Some(score),
            _ => None,
        })?;
        expect_each("tokenizer.ggml.scores", scores.len())?;
        let pieces = Pieces::new(&tokens, &scores, |id| kinds[id] == NORMAL, id("unknown")?.unwrap_or_default());
        (sentence_piece(settings.flag("tokenizer.ggml.add_space_prefix", true)?), Some(pieces), true)
    };
    whole["model"]["vocab"] = json!(vocabulary);
    let added =
        tokens.iter().zip(kinds).zip(0..).filter(|((_, kind), _)| matches!(*kind, UNKNOWN | CONTROL | USER_DEFINED));
    // Phi-3's added tokens swallow the white space after them. A file does not say so, and llama.cpp goes by its name.
    let name = settings.get("general.name").as_str().unwrap_or_default().to_lowercase();
    let is_phi3 = name.contains("phi-3") || name.contains("phi3");
    let added = added.map(|((content, kind), id)| {
        let rstrip = is_phi3 && !["<unk>", "<s>", "<|endoftext|>"].contains(&content.as_str());
        json!({ "id": id, "content": content, "special": kind != USER_DEFINED,
                "single_word": false, "lstrip": false, "rstrip": rstrip, "normalized": false })
    });
    whole["added_tokens"] = added.collect();
    let end = |name: &str, usually: bool| -> Result<_> {
        let is_added = settings.flag(&format!("tokenizer.ggml.add_{name}_token"), usually)?;
        Ok(id(name)?.filter(|_| is_added))
    };
    let mut special_tokens = std::collections::BTreeMap::new();
    for (name, variable) in
        [("bos", "bos_token"), ("eos", "eos_token"), ("unknown", "unk_token"), ("padding", "pad_token")]
    {
        special_tokens.extend(id(name)?.map(|id| (variable.to_owned(), tokens[id as usize].clone())));
    }
    Ok(Tokenizer {
        template: settings.get("tokenizer.chat_template").as_str().map(String::from),
        tool_template: settings.get("tokenizer.chat_template.tool_use").as_str().map(String::from),
        special_tokens,
        pieces,
        ends: [end("bos", starts)?, end("eos", false)?],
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
    let bytes = json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": matches!(words, Words::Gpt2 | Words::Digits) });
    let split =
        |pattern| json!({ "type": "Split", "pattern": { "Regex": pattern }, "behavior": "Isolated", "invert": false });
    let steps = match words {
        Words::Gpt2 => json!([bytes]),
        Words::Digits => json!([{ "type": "Digits", "individual_digits": true }, bytes]),
        Words::Llama3 => json!([split(LLAMA3), bytes]),
        Words::Pattern(pattern) => json!([split(pattern), bytes]),
        Words::Tekken => json!([split(TEKKEN), bytes]),
        Words::Unnamed => UNNAMED.map(split).into_iter().chain([bytes.clone()]).collect(),
    };
    let merges: Vec<_> = merges.iter().map(|merge| merge.split_once(' ')).collect();
    json!({
        "pre_tokenizer": { "type": "Sequence", "pretokenizers": steps },
        "decoder": bytes,
        "model": { "type": "BPE", "merges": merges, "ignore_merges": matches!(words, Words::Llama3 | Words::Tekken) },
    })
}

/// All but the merges, which [`Pieces`] does.
fn sentence_piece(spaced: bool) -> Value {
    let replace = |from, to| json!({ "type": "Replace", "pattern": { "String": from }, "content": to });
    let strip = json!({ "type": "Strip", "content": " ", "start": u8::from(spaced), "stop": 0 });
    json!({
        "normalizer": { "type": "Sequence", "normalizers": [{ "type": "Prepend", "prepend": if spaced { " " } else { "" } }, replace(" ", "▁")] },
        "decoder": { "type": "Sequence", "decoders": [replace("▁", " "), { "type": "ByteFallback" }, { "type": "Fuse" }, strip] },
        "model": { "type": "BPE", "merges": [] },
    })
}
