//! What a folder's settings add to its `tokenizer.json`, as `transformers` applies them.

use std::collections::BTreeMap;

use serde_json::Value;
use tokenizers::{AddedToken, PreTokenizerWrapper, Tokenizer};

use crate::Result;
use crate::models::settings::Settings;
use crate::models::source::Folder;

const LISTED: &str = "added_tokens_decoder";
/// In the order in which new ones get their ids.
const SPECIAL: &[&str] = &[
    "bos_token",
    "eos_token",
    "unk_token",
    "sep_token",
    "pad_token",
    "cls_token",
    "mask_token",
    "additional_special_tokens",
    "extra_special_tokens",
];

/// A token is a text or an object.
pub fn spelt(token: &Value) -> Option<&str> {
    token.as_str().or(token["content"].as_str())
}

/// `settings` is `tokenizer_config.json`, and `names` is `special_tokens_map.json`.
pub fn apply(tokenizer: &mut Tokenizer, folder: &Folder, settings: &Settings, names: Option<&Settings>) -> Result<()> {
    settings.expect_unset(&["split_special_tokens"])?;
    if let Some(&PreTokenizerWrapper::ByteLevel(bytes)) = tokenizer.get_pre_tokenizer() {
        let spaces = settings.flag("add_prefix_space", bytes.add_prefix_space)?;
        tokenizer.with_pre_tokenizer(Some(bytes.add_prefix_space(spaces)));
    }
    // The list replaced the two older files.
    let listed = settings.get(LISTED).as_object();
    let files = || [Some(settings), names.filter(|_| listed.is_none())].into_iter().flatten();
    let values = SPECIAL.iter().flat_map(|key| files().map(|file| file.get(key)));
    let special: Vec<&str> = values
        .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
        .filter_map(spelt)
        .collect();
    if let Some(listed) = listed {
        let tokens = listed.iter().map(|(id, token)| {
            let flag = |name: &str| token[name] == true;
            let added =
                AddedToken::from(spelt(token).unwrap_or_default(), flag("special")).normalized(flag("normalized"));
            (id.parse().ok(), added.lstrip(flag("lstrip")).rstrip(flag("rstrip")).single_word(flag("single_word")))
        });
        add_numbered(tokenizer, tokens.collect(), settings, |_| LISTED)?;
    } else if let Some(ids) = folder.optional_settings("added_tokens.json")? {
        let tokens = ids.keys().map(|text| (ids.get(text).as_u64(), AddedToken::from(text, special.contains(&text))));
        add_numbered(tokenizer, tokens.collect(), &ids, |text| text)?;
    }
    for text in special {
        add(tokenizer, &AddedToken::from(text, true));
    }
    Ok(())
}

/// Tells whether the token is new.
fn add(tokenizer: &mut Tokenizer, token: &AddedToken) -> bool {
    let is_new = !tokenizer.get_added_vocabulary().get_vocab().contains_key(&token.content);
    if is_new {
        tokenizer.add_tokens(std::slice::from_ref(token));
    }
    is_new
}

/// `key` gives the key of `file` that has a token.
fn add_numbered(
    tokenizer: &mut Tokenizer,
    tokens: BTreeMap<Option<u64>, AddedToken>,
    file: &Settings,
    key: fn(&str) -> &str,
) -> Result<()> {
    for (id, token) in tokens {
        let text = &token.content;
        if add(tokenizer, &token) && tokenizer.token_to_id(text).map(u64::from) != id {
            return Err(file.refuse(key(text), format_args!("of the same id for {text:?} as tokenizer.json gives it")));
        }
    }
    Ok(())
}
