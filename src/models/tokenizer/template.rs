//! Chat templates, rendered as `transformers` sets up Jinja.

use std::collections::BTreeMap;

use minijinja::value::{Kwargs, Value, ValueKind};
use minijinja::{Environment, Error, ErrorKind, context};
use serde::Serialize;

/// A template comes with the model, so it gets a bounded number of steps: this many, and as many for each message and each tool.
const FUEL: u64 = 100_000;
/// Of lists and maps in `tojson`, and of its indent.
const MAX_NESTING: usize = 128;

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
    jinja.add_filter("tojson", to_json);
    let usual = context! {
        messages, add_generation_prompt => true, tools => (), documents => (), ..Value::from_serialize(special_tokens)
    };
    let variables = context! { ..Value::from(options.variables.clone()), ..usual };
    jinja.render_str(&without_generation_tags(template), variables)
}

fn invalid(why: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, why.to_string())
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

/// The arguments of Python's `json.dumps`.
struct Dumps {
    ensure_ascii: bool,
    sort_keys: bool,
    indent: Option<usize>,
    separators: [String; 2],
}

fn to_json(value: &Value, ensure_ascii: Option<bool>, arguments: Kwargs) -> Result<String, Error> {
    let indent = arguments.get::<Option<usize>>("indent")?.map(|indent| indent.min(MAX_NESTING));
    let separators = match arguments.get::<Option<Vec<String>>>("separators")? {
        Some(both) => both.try_into().map_err(|_| invalid("`separators` takes two texts"))?,
        None => [if indent.is_some() { "," } else { ", " }, ": "].map(String::from),
    };
    let flag = |name| arguments.get::<Option<bool>>(name).map(Option::unwrap_or_default);
    let dumps = Dumps {
        ensure_ascii: ensure_ascii.unwrap_or(flag("ensure_ascii")?),
        sort_keys: flag("sort_keys")?,
        indent,
        separators,
    };
    arguments.assert_all_used()?;
    dumps.value(value, 0)
}

impl Dumps {
    fn value(&self, value: &Value, depth: usize) -> Result<String, Error> {
        let [between_items, after_key] = &self.separators;
        let (brackets, items): (_, Vec<String>) = match value.kind() {
            _ if depth > MAX_NESTING => return Err(invalid("`tojson` was given a value that is nested too deeply")),
            ValueKind::None => return Ok("null".into()),
            ValueKind::Bool => return Ok(value.is_true().to_string()),
            ValueKind::Number => return Ok(value.to_string()),
            ValueKind::String => return Ok(self.text(value)),
            ValueKind::Seq | ValueKind::Iterable => {
                (['[', ']'], value.try_iter()?.map(|item| self.value(&item, depth + 1)).collect::<Result<_, _>>()?)
            }
            ValueKind::Map => {
                let mut keys: Vec<Value> = value.try_iter()?.collect();
                if self.sort_keys {
                    keys.sort();
                }
                let entry =
                    |key| Ok(format!("{}{after_key}{}", self.text(key), self.value(&value.get_item(key)?, depth + 1)?));
                (['{', '}'], keys.iter().map(entry).collect::<Result<_, Error>>()?)
            }
            other => return Err(invalid(format!("`tojson` cannot write a value that is {other}"))),
        };
        let line = |depth: usize| {
            self.indent.filter(|_| !items.is_empty()).map(|indent| format!("\n{}", " ".repeat(indent * depth)))
        };
        let [inner, outer] = [depth + 1, depth].map(|depth| line(depth).unwrap_or_default());
        Ok(format!("{}{inner}{}{outer}{}", brackets[0], items.join(&format!("{between_items}{inner}")), brackets[1]))
    }

    fn text(&self, value: &Value) -> String {
        let quoted = serde_json::Value::from(value.to_string()).to_string();
        let escape =
            |unit: u16| if unit < 0x7f { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
        if self.ensure_ascii { quoted.encode_utf16().map(escape).collect() } else { quoted }
    }
}
