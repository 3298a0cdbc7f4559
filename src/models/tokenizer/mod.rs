//! Text to tokens and back, by Hugging Face's `tokenizers`, and a model's chat template.

mod gguf;

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use minijinja::{Environment, ErrorKind, context};
use serde_json::json;

use super::settings::{Settings, read_text};
use super::source::{Folder, Source};
use crate::io::failure;
use crate::{Error, Result};

/// A template comes with the model, so it gets a bounded number of steps: this many, and as many for each message.
const FUEL: u64 = 100_000;

/// A model's tokenizer. It neither pads nor truncates.
pub struct Tokenizer {
    path: PathBuf,
    inner: tokenizers::Tokenizer,
    template: Option<String>,
    /// The texts of the first and the last token, for the template.
    ends: [String; 2],
}

impl Tokenizer {
    /// That of a model's name, a folder with a `tokenizer.json`, or a GGUF file.
    ///
    /// # Errors
    /// [`Error::File`] if there is none, or it is damaged or of a kind that vulkern does not know.
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        Self::of(&Source::find(model.as_ref())?)
    }

    pub(super) fn of(source: &Source) -> Result<Self> {
        match source {
            Source::Gguf(path) => gguf::read(path),
            Source::Folder(folder) => Self::of_folder(folder),
        }
    }

    fn of_folder(folder: &Folder) -> Result<Self> {
        let path = folder.file("tokenizer.json")?;
        let mut tokenizer = Self::parse(&path, &read_text(&path)?)?;
        if let Some(path) = folder.optional("tokenizer_config.json")? {
            let settings = Settings::read(&path)?;
            // A token is a text or an object, and a template a text or a list of named ones.
            let text = |key| settings.get(key).as_str().or(settings.get(key)["content"].as_str()).unwrap_or("").into();
            tokenizer.ends = ["bos_token", "eos_token"].map(text);
            let templates = settings.get("chat_template");
            let named = templates.as_array().and_then(|all| all.iter().find(|one| one["name"] == "default"));
            tokenizer.template = named.map_or(templates, |one| &one["template"]).as_str().map(String::from);
        }
        if tokenizer.template.is_none() {
            tokenizer.template = folder.optional("chat_template.jinja")?.map(|path| read_text(&path)).transpose()?;
        }
        Ok(tokenizer)
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        let foreign = |why: &dyn Display| failure(path, format_args!("holds no usable tokenizer: {why}"));
        // The crate panics on some malformed files.
        let parsed = std::panic::catch_unwind(|| text.parse::<tokenizers::Tokenizer>())
            .map_err(|_| foreign(&"it is malformed"))?;
        let mut inner = parsed.map_err(|error| foreign(&error))?;
        inner.with_padding(None).with_truncation(None).map_err(|error| foreign(&error))?;
        Ok(Self { path: path.into(), inner, template: None, ends: Default::default() })
    }

    /// The tokens of `text`, between whatever the model expects at the start and the end.
    pub fn encode(&self, text: &str) -> Result<Vec<i32>> {
        self.tokens(text, true)
    }

    /// Whether [`chat`](Self::chat) has a template to use.
    pub fn has_chat_template(&self) -> bool {
        self.template.is_some()
    }

    /// The tokens of a conversation, up to the start of the assistant's answer. A message is a role, such as `system`,
    /// `user` or `assistant`, and its text.
    pub fn chat(&self, messages: &[(&str, &str)]) -> Result<Vec<i32>> {
        let template = self.template.as_deref().ok_or_else(|| failure(&self.path, "comes with no chat template"))?;
        let mut jinja = Environment::new();
        jinja.set_trim_blocks(true);
        jinja.set_lstrip_blocks(true);
        jinja.set_fuel(Some(FUEL * (1 + messages.len() as u64)));
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_function("raise_exception", |why: String| {
            Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, why))
        });
        let messages: Vec<_> =
            messages.iter().map(|(role, content)| json!({ "role": role, "content": content })).collect();
        let [bos_token, eos_token] = &self.ends;
        let text =
            jinja.render_str(template, context! { messages, bos_token, eos_token, add_generation_prompt => true });
        self.tokens(&text.map_err(|error| self.failed("its chat template", error))?, false)
    }

    fn tokens(&self, text: &str, with_ends: bool) -> Result<Vec<i32>> {
        let encoding = self.inner.encode_fast(text, with_ends).map_err(|error| self.failed("encoding", error))?;
        Ok(encoding.get_ids().iter().map(|&id| id as i32).collect())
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
