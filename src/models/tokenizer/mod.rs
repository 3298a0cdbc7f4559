//! Text to tokens and back, by Hugging Face's `tokenizers`, and a model's chat template.

mod additions;
mod gguf;
mod pieces;
mod python;
mod template;
mod word_piece;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

pub(super) use gguf::end_tokens;
use pieces::Pieces;
use serde::Serialize;
pub use template::ChatOptions;
use tokenizers::{OffsetReferential, OffsetType};

use super::source::{Folder, Source};
use crate::io::failure;
use crate::io::file::read_text;
use crate::{Error, Result};

/// A model's tokenizer. It neither pads nor truncates.
pub struct Tokenizer {
    path: PathBuf,
    inner: tokenizers::Tokenizer,
    template: Option<String>,
    /// What takes its place when there are tools.
    tool_template: Option<String>,
    /// The template's variables, such as `bos_token`.
    special_tokens: BTreeMap<String, String>,
    /// What takes the place of `inner`'s model in encoding.
    pieces: Option<Pieces>,
    /// The tokens before and after a text, besides those that `inner` adds.
    ends: [Option<u32>; 2],
    lowercases: bool,
}

impl Tokenizer {
    /// That of a model's name, a folder with a `tokenizer.json` or with BERT's `vocab.txt`, or a GGUF file.
    ///
    /// # Errors
    /// [`Error::File`] if there is none, or it is damaged or of a kind that vulkern does not know.
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        let find = |first| Source::find(model.as_ref(), first);
        Self::of(&find("tokenizer.json").or_else(|error| find("vocab.txt").map_err(|_| error))?)
    }

    pub(super) fn of(source: &Source) -> Result<Self> {
        match source {
            Source::Gguf(path) => gguf::read(path),
            Source::Folder(folder) => Self::of_folder(folder),
        }
    }

    fn of_folder(folder: &Folder) -> Result<Self> {
        let vocabulary =
            if folder.optional("tokenizer.json")?.is_none() { folder.optional("vocab.txt")? } else { None };
        let mut tokenizer = match vocabulary {
            Some(path) => Self::parse(&path, &word_piece::read(folder, &path)?)?,
            None => folder.file("tokenizer.json").and_then(|path| Self::parse(&path, &read_text(&path)?))?,
        };
        let settings = folder.optional_settings("tokenizer_config.json")?;
        let names = folder.optional_settings("special_tokens_map.json")?;
        for settings in [&names, &settings].into_iter().flatten() {
            let text = |key| additions::spelt(settings.get(key));
            let keys = settings.keys().filter(|key| key.ends_with("_token"));
            tokenizer.special_tokens.extend(keys.filter_map(|key| Some((key.into(), text(key)?.into()))));
        }
        if let Some(settings) = &settings {
            additions::apply(&mut tokenizer.inner, folder, settings, names.as_ref())?;
            // A template is a text or a list of named ones.
            let templates = settings.get("chat_template");
            let named = |name: &str| templates.as_array().and_then(|all| all.iter().find(|one| one["name"] == name));
            tokenizer.tool_template = named("tool_use").and_then(|one| one["template"].as_str()).map(String::from);
            tokenizer.template = named("default").map_or(templates, |one| &one["template"]).as_str().map(String::from);
        }
        if let Some(path) = folder.optional("chat_template.jinja")? {
            tokenizer.template = Some(read_text(&path)?);
            let for_tools = folder.optional("additional_chat_templates/tool_use.jinja")?;
            tokenizer.tool_template = for_tools.map(|path| read_text(&path)).transpose()?;
        }
        let sentences = folder.optional_settings("sentence_bert_config.json")?;
        tokenizer.lowercases = sentences.map_or(Ok(false), |settings| settings.flag("do_lower_case", false))?;
        Ok(tokenizer)
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        let foreign = |why: &dyn Display| failure(path, format_args!("holds no usable tokenizer: {why}"));
        // The crate panics on some malformed files.
        let parsed = std::panic::catch_unwind(|| text.parse::<tokenizers::Tokenizer>())
            .map_err(|_| foreign(&"it is malformed"))?;
        let mut inner = parsed.map_err(|error| foreign(&error))?;
        inner.with_padding(None).with_truncation(None).map_err(|error| foreign(&error))?;
        Ok(Self {
            path: path.into(),
            inner,
            template: None,
            tool_template: None,
            special_tokens: BTreeMap::new(),
            pieces: None,
            ends: [None; 2],
            lowercases: false,
        })
    }

    /// The tokens of `text`, between whatever the model expects at the start and the end.
    pub fn encode(&self, text: &str) -> Result<Vec<i32>> {
        if self.lowercases { self.tokens(&text.to_lowercase(), true) } else { self.tokens(text, true) }
    }

    /// Whether [`chat`](Self::chat) has a template to use.
    pub fn has_chat_template(&self) -> bool {
        self.template.is_some()
    }

    /// The tokens of a conversation, up to the start of the assistant's answer. A message is a role, such as `system`,
    /// `user` or `assistant`, and its text.
    pub fn chat(&self, messages: &[(&str, &str)]) -> Result<Vec<i32>> {
        let messages: Vec<_> = messages.iter().map(|(role, content)| minijinja::context! { role, content }).collect();
        self.chat_with(&messages, &ChatOptions::default())
    }

    /// As [`chat`](Self::chat), with tools and variables. A message is a map of `role`, `content` and whatever else the
    /// template reads, such as `tool_calls`.
    pub fn chat_with(&self, messages: &[impl Serialize], options: &ChatOptions) -> Result<Vec<i32>> {
        let template = self.tool_template.as_deref().filter(|_| options.has_tools()).or(self.template.as_deref());
        let template = template.ok_or_else(|| failure(&self.path, "comes with no chat template"))?;
        let text = template::render(template, messages, options, &self.special_tokens);
        self.tokens(&text.map_err(|error| self.failed("its chat template", error))?, false)
    }

    fn tokens(&self, text: &str, with_ends: bool) -> Result<Vec<i32>> {
        let [first, last] = if with_ends { self.ends } else { [None; 2] };
        let mut ids = Vec::from_iter(first);
        if let Some(pieces) = &self.pieces {
            let parts = self.inner.get_added_vocabulary().extract_and_normalize(self.inner.get_normalizer(), text);
            for (part, _, added) in parts.get_splits(OffsetReferential::Normalized, OffsetType::None) {
                match added {
                    Some(tokens) => ids.extend(tokens.iter().map(|token| token.id)),
                    None => pieces.encode(part, &mut ids),
                }
            }
        } else {
            ids.extend(
                self.inner.encode_fast(text, with_ends).map_err(|error| self.failed("encoding", error))?.get_ids(),
            );
        }
        Ok(ids.into_iter().chain(last).map(|id| id as i32).collect())
    }

    /// The text of `tokens`, without the special and the unknown ones.
    pub fn decode(&self, tokens: &[i32]) -> Result<String> {
        let ids: Vec<u32> = tokens.iter().map(|&id| id as u32).collect();
        self.inner.decode(&ids, true).map_err(|error| self.failed("decoding", error))
    }

    /// A function from each next token to the text that it adds. That is empty while a character is incomplete.
    pub fn stream(&self) -> impl FnMut(i32) -> Result<String> {
        let mut stream = self.inner.decode_stream(true);
        move |token| {
            stream.step(token as u32).map(Option::unwrap_or_default).map_err(|error| self.failed("decoding", error))
        }
    }

    fn failed(&self, what: &str, why: impl Display) -> Error {
        failure(&self.path, format_args!("fails in {what}: {why}"))
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tokenizer({:?})", self.path)
    }
}
