//! Chat templates, rendered as `transformers` sets up Jinja.

use std::collections::BTreeMap;

use minijinja::value::Value;
use minijinja::{Environment, Error, context};
use serde::Serialize;

use super::python::{invalid, to_json, to_text};

/// A template comes with the model, so it gets a bounded number of steps: this many, and as many for each message and each tool.
const FUEL: u64 = 100_000;

/// Settings for [`Tokenizer::chat_with`](super::Tokenizer::chat_with). Values are anything that serde can write, and a
/// map keeps the order in which it gives its keys.
#[derive(Debug, Clone, Default)]
pub struct ChatOptions {
    variables: BTreeMap<String, Value>,
}

impl ChatOptions {
    /// The functions that the model may call, each as a JSON schema.
    #[must_use]
    pub fn tools(self, tools: &[impl Serialize]) -> Self {
        self.variable("tools", tools)
    }

    /// Sets a variable of the template, such as `enable_thinking`, `documents` or `add_generation_prompt`.
    #[must_use]
    pub fn variable(mut self, name: &str, value: impl Serialize) -> Self {
        self.variables.insert(name.into(), Value::from_serialize(value));
        self
    }

    pub(super) fn has_tools(&self) -> bool {
        self.variables.get("tools").is_some_and(|tools| !tools.is_none())
    }
}

/// `special_tokens` are the variables such as `bos_token`.
pub fn render(
    template: &str,
    messages: &[impl Serialize],
    options: &ChatOptions,
    special_tokens: &BTreeMap<String, String>,
) -> Result<String, Error> {
    let mut jinja = Environment::new();
    jinja.set_trim_blocks(true);
    jinja.set_lstrip_blocks(true);
    let tools = options.variables.get("tools").and_then(Value::len).unwrap_or(0);
    jinja.set_fuel(Some(FUEL * (1 + messages.len() + tools) as u64));
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.add_function("raise_exception", |why: String| Err::<(), _>(invalid(why)));
    jinja.add_function("strftime_now", |format: &str| {
        jiff::fmt::strtime::format(format, &jiff::Zoned::now()).map_err(invalid)
    });
    follow_python(&mut jinja);
    let usual = context! {
        messages, add_generation_prompt => true, tools => (), documents => (), ..Value::from_serialize(special_tokens)
    };
    let variables = context! { ..Value::from(options.variables.clone()), ..usual };
    jinja.render_str(&without_generation_tags(template), variables)
}

/// Replaces what minijinja does otherwise than Python's Jinja.
fn follow_python(jinja: &mut Environment) {
    jinja.set_formatter(|output, _, value| Ok(output.write_str(&to_text(value)?)?));
    jinja.add_filter("tojson", to_json);
    jinja.add_filter("string", to_text);
    jinja.add_filter("upper", |value: &Value| to_text(value).map(|text| text.to_uppercase()));
    jinja.add_filter("trim", |value: &Value, letters: Option<&str>| {
        let goes = |letter: char| letters.map_or(letter.is_whitespace(), |letters| letters.contains(letter));
        to_text(value).map(|text| text.trim_matches(goes).to_owned())
    });
    jinja.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    jinja.add_test("sequence", |value: &Value| value.len().is_some());
}

/// Those tags only mark the assistant's text. Others take their place, so that white space is trimmed alike.
fn without_generation_tags(template: &str) -> String {
    let replaced = template.split("{%").map(|rest| {
        match rest.split_once("%}").map(|(tag, _)| tag.trim_matches(['-', '+']).trim()) {
            Some("generation") => rest.replacen("generation", "if true", 1),
            Some("endgeneration") => rest.replacen("endgeneration", "endif", 1),
            _ => rest.into(),
        }
    });
    replaced.collect::<Vec<_>>().join("{%")
}
