//! Turns a folder's `vocab.txt` into a `tokenizer.json`, as `BertTokenizer` of `transformers` reads it.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::Result;
use crate::io::failure;
use crate::io::file::read_text;
use crate::models::settings::Settings;
use crate::models::source::Folder;

/// The models with BERT's tokenizer. Others have a `vocab.txt` too, and split text by other rules.
const MODELS: [&str; 8] =
    ["bert", "distilbert", "electra", "mobilebert", "squeezebert", "convbert", "layoutlm", "ernie"];
const SPECIAL: [(&str, &str); 5] = [
    ("unk_token", "[UNK]"),
    ("cls_token", "[CLS]"),
    ("sep_token", "[SEP]"),
    ("pad_token", "[PAD]"),
    ("mask_token", "[MASK]"),
];

pub fn read(folder: &Folder, path: &Path) -> Result<String> {
    let optional = |name| folder.optional_settings(name)?.map_or_else(|| Settings::parse(path, "{}"), Ok);
    let (settings, names) = (optional("tokenizer_config.json")?, optional("special_tokens_map.json")?);
    expect_berts(&settings, &optional("config.json")?)?;

    let text = read_text(path)?;
    let vocab: BTreeMap<&str, usize> = text.lines().zip(0..).collect();
    let spelt = |token: &Value| super::additions::spelt(token).map(String::from);
    let special =
        SPECIAL.map(|(key, usual)| spelt(settings.get(key)).or(spelt(names.get(key))).unwrap_or(usual.into()));
    let [unknown, first, last, ..] = &special;
    let known = |token: &str| {
        let missing = || failure(path, format_args!("has no line {token:?}, which a WordPiece vocabulary needs"));
        vocab.get(token).map(|id| json!([token, id])).ok_or_else(missing)
    };
    known(unknown)?;

    let lists = [&settings, &names].map(|file| file.get("additional_special_tokens").as_array());
    let special: Vec<String> = lists.into_iter().flatten().flatten().filter_map(spelt).chain(special.clone()).collect();
    let mut added: BTreeMap<usize, &str> =
        special.iter().filter_map(|token| Some((*vocab.get(token.as_str())?, token.as_str()))).collect();
    let later = optional("added_tokens.json")?;
    for token in later.keys() {
        added.insert(later.get(token).as_u64().ok_or_else(|| later.refuse(token, "an id"))? as usize, token);
    }
    let added = added.into_iter().map(|(id, content)| {
        let special = special.iter().any(|token| token == content);
        json!({ "id": id, "content": content, "special": special, "normalized": !special,
                "single_word": false, "lstrip": false, "rstrip": false })
    });

    let lowercase = settings.flag("do_lower_case", true)?;
    let tokenizer = json!({
        "added_tokens": added.collect::<Vec<_>>(),
        "normalizer": {
            "type": "BertNormalizer", "clean_text": true, "lowercase": lowercase,
            "handle_chinese_chars": settings.flag("tokenize_chinese_chars", true)?,
            "strip_accents": settings.flag("strip_accents", lowercase)?,
        },
        "pre_tokenizer": { "type": "BertPreTokenizer" },
        "post_processor": { "type": "BertProcessing", "cls": known(first)?, "sep": known(last)? },
        "decoder": { "type": "WordPiece", "prefix": "##", "cleanup": true },
        "model": {
            "type": "WordPiece", "vocab": vocab, "unk_token": unknown,
            "continuing_subword_prefix": "##", "max_input_chars_per_word": 100,
        },
    });
    Ok(tokenizer.to_string())
}

fn expect_berts(settings: &Settings, config: &Settings) -> Result<()> {
    settings.expect_true("do_basic_tokenize")?;
    settings.expect_unset(&["never_split"])?;
    let keys = [(settings, "tokenizer_class"), (config, "tokenizer_class"), (config, "model_type")];
    let Some((file, key)) = keys.into_iter().find(|(file, key)| !file.get(key).is_null()) else { return Ok(()) };
    let name = file.get(key).as_str().unwrap_or_default().to_lowercase();
    match MODELS.contains(&name.trim_end_matches("fast").trim_end_matches("tokenizer")) {
        true => Ok(()),
        false => Err(file.refuse(key, "one with BERT's WordPiece, since there is no tokenizer.json")),
    }
}
