//! Values as Python writes them, by `str` and by `json.dumps`. A model has learnt its tools from that text.

use minijinja::value::{Kwargs, Value, ValueKind};
use minijinja::{Error, ErrorKind};

/// Of lists and maps, and of an indent.
const MAX_NESTING: usize = 128;

pub fn invalid(why: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, why.to_string())
}

/// The arguments of Python's `json.dumps`.
#[derive(Default)]
struct Dumps {
    /// Whether to write Python's own literals, and not JSON's.
    is_repr: bool,
    ensure_ascii: bool,
    sort_keys: bool,
    indent: Option<usize>,
    separators: [String; 2],
}

pub fn to_text(value: &Value) -> Result<String, Error> {
    let dumps = || Dumps { is_repr: true, separators: [", ", ": "].map(String::from), ..Dumps::default() };
    match value.kind() {
        ValueKind::String | ValueKind::Undefined => Ok(value.to_string()),
        _ => dumps().value(value, 0),
    }
}

pub fn to_json(value: &Value, ensure_ascii: Option<bool>, arguments: Kwargs) -> Result<String, Error> {
    let indent = arguments.get::<Option<usize>>("indent")?.map(|indent| indent.min(MAX_NESTING));
    let separators = match arguments.get::<Option<Vec<String>>>("separators")? {
        Some(both) => both.try_into().map_err(|_| invalid("`separators` takes two texts"))?,
        None => [if indent.is_some() { "," } else { ", " }, ": "].map(String::from),
    };
    let flag = |name| arguments.get::<Option<bool>>(name).map(Option::unwrap_or_default);
    let dumps = Dumps {
        is_repr: false,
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
            _ if depth > MAX_NESTING => return Err(invalid("a value is nested too deeply to be written")),
            ValueKind::None => return Ok(if self.is_repr { "None" } else { "null" }.into()),
            ValueKind::Bool if self.is_repr => return Ok(if value.is_true() { "True" } else { "False" }.into()),
            ValueKind::Bool => return Ok(value.is_true().to_string()),
            ValueKind::Number => return Ok(number(value)),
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
            _ if self.is_repr => return Ok(value.to_string()),
            other => return Err(invalid(format!("`tojson` cannot write a value that is {other}"))),
        };
        let line = |depth: usize| {
            self.indent.filter(|_| !items.is_empty()).map(|indent| format!("\n{}", " ".repeat(indent * depth)))
        };
        let [inner, outer] = [depth + 1, depth].map(|depth| line(depth).unwrap_or_default());
        Ok(format!("{}{inner}{}{outer}{}", brackets[0], items.join(&format!("{between_items}{inner}")), brackets[1]))
    }

    fn text(&self, value: &Value) -> String {
        if self.is_repr {
            return value.as_str().map_or_else(|| value.to_string(), repr);
        }
        let quoted = serde_json::Value::from(value.to_string()).to_string();
        let escape =
            |unit: u16| if unit < 0x7f { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
        if self.ensure_ascii { quoted.encode_utf16().map(escape).collect() } else { quoted }
    }
}

fn number(value: &Value) -> String {
    let Some(float) = f64::try_from(value.clone()).ok().filter(|_| !value.is_integer()) else {
        return value.to_string();
    };
    // Rust turns to an exponent at the same sizes, but gives it no plus and no leading zero.
    let text = format!("{float:?}");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}

fn repr(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let escape = |letter: char| match letter {
        '\\' | '\n' | '\r' | '\t' => letter.escape_default().to_string(),
        _ if letter == quote => format!("\\{quote}"),
        _ if letter == ' ' || !letter.is_control() && !letter.is_whitespace() => letter.into(),
        ..='\u{ff}' => format!("\\x{:02x}", u32::from(letter)),
        _ => format!("\\u{:04x}", u32::from(letter)),
    };
    format!("{quote}{}{quote}", text.chars().map(escape).collect::<String>())
}
