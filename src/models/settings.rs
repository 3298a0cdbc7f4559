//! A model's settings, from a JSON file or a GGUF header. A null counts as absent, and an error names its key.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::blocks::config::MAX_LAYERS;
use crate::io::file::read_text;
use crate::io::{Gguf, GgufValue, failure};
use crate::ops::llm::MAX_CACHED_HEAD;
use crate::{Error, Result};

/// Far past any model's sizes, and small enough that no product of two overflows.
const MAX_COUNT: u64 = 1 << 28;

pub struct Settings {
    pub path: PathBuf,
    values: Value,
    /// What the file has before each of these keys.
    prefix: String,
}

impl Settings {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path, &read_text(path)?)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let object =
            serde_json::from_str(text).map_err(|error| failure(path, format_args!("is not a JSON object: {error}")))?;
        Ok(Self { path: path.into(), values: Value::Object(object), prefix: String::new() })
    }

    /// Arrays stay in the file, but for those of a number or a flag for each layer.
    pub fn of_gguf(path: &Path, gguf: &Gguf) -> Self {
        let value = |key: &str| match gguf.metadata(key) {
            Some(GgufValue::Integer(value)) => i64::try_from(value).unwrap_or(i64::MAX).into(),
            Some(GgufValue::Float(value)) => {
                serde_json::Number::from_f64(value).map_or(value.to_string().into(), Value::Number)
            }
            Some(GgufValue::Bool(value)) => value.into(),
            Some(GgufValue::Text(value)) => value.into(),
            Some(GgufValue::Array(items)) if !key.starts_with("tokenizer.") => {
                let item = |item| match item {
                    GgufValue::Integer(value) => i64::try_from(value).ok().map(Value::from),
                    GgufValue::Bool(value) => Some(value.into()),
                    _ => None,
                };
                let short = items.take(MAX_LAYERS).map(item).collect::<Option<Vec<_>>>();
                short.filter(|items| !items.is_empty()).map_or("a list".into(), Value::Array)
            }
            _ => "a list".into(),
        };
        Self { path: path.into(), values: gguf.keys().map(|key| (key, value(key))).collect(), prefix: String::new() }
    }

    /// The keys of a GGUF header that stand under its architecture's name, without that name.
    pub fn of_architecture(&self) -> Self {
        let prefix = format!("{}.", self.get("general.architecture").as_str().unwrap_or_default());
        let values = self.keys().filter_map(|key| Some((key.strip_prefix(&prefix)?, self.get(key).clone()))).collect();
        Self { path: self.path.clone(), values, prefix }
    }

    /// Fills in absent keys from a JSON object. A null stays, since it often switches something off.
    pub fn with_defaults(mut self, defaults: &str) -> Self {
        let defaults: serde_json::Map<_, _> = serde_json::from_str(defaults).expect("the defaults are a JSON object");
        if let Value::Object(values) = &mut self.values {
            for (key, value) in defaults {
                values.entry(key).or_insert(value);
            }
        }
        self
    }

    pub fn get(&self, key: &str) -> &Value {
        &self.values[key]
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.values.as_object().into_iter().flat_map(|object| object.keys().map(String::as_str))
    }

    /// Refuses any of these that is there and is not false, zero or empty.
    pub fn expect_unset(&self, keys: &[&str]) -> Result<()> {
        let is_set = |key: &&&str| match self.get(key) {
            Value::Null => false,
            Value::Bool(flag) => *flag,
            Value::Number(number) => number.as_f64() != Some(0.0),
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(entries) => !entries.is_empty(),
        };
        keys.iter().find(is_set).map_or(Ok(()), |key| Err(self.refuse(key, "unset: vulkern does not apply it")))
    }

    /// Refuses any of these factors that is there and is not 1.
    pub fn expect_one(&self, keys: &[&str]) -> Result<()> {
        let is_other = |key: &&&str| !self.get(key).is_null() && self.get(key).as_f64() != Some(1.0);
        keys.iter().find(is_other).map_or(Ok(()), |key| Err(self.refuse(key, "1: vulkern does not apply it")))
    }

    pub fn expect_true(&self, key: &str) -> Result<()> {
        if self.flag(key, true)? { Ok(()) } else { Err(self.refuse(key, "true")) }
    }

    /// A window as long as the context hides nothing.
    pub fn expect_no_window(&self, key: &str, context: usize) -> Result<()> {
        if self.get(key).as_u64().is_some_and(|window| window >= context as u64) {
            Ok(())
        } else {
            self.expect_unset(&[key])
        }
    }

    /// The object under `key`.
    pub fn within(&self, key: &str) -> Result<Option<Self>> {
        let inner = |value: &Value| {
            value.is_object().then(|| Self { path: self.path.clone(), values: value.clone(), prefix: String::new() })
        };
        self.or(key, "an object", Some(None), |value| inner(value).map(Some))
    }

    pub fn refuse(&self, key: &str, expected: impl Display) -> Error {
        let (got, key) = (self.get(key), format!("{}{key}", self.prefix));
        match got {
            Value::Null => failure(&self.path, format_args!("has no {key:?}, which should be {expected}")),
            got => {
                failure(&self.path, format_args!("has {:.100} as {key:?}, which should be {expected}", got.to_string()))
            }
        }
    }

    fn or<V>(&self, key: &str, expected: &str, default: Option<V>, read: impl Fn(&Value) -> Option<V>) -> Result<V> {
        let value = self.get(key);
        (if value.is_null() { default } else { read(value) }).ok_or_else(|| self.refuse(key, expected))
    }

    pub fn count(&self, key: &str, default: impl Into<Option<usize>>) -> Result<usize> {
        let read =
            |value: &Value| value.as_u64().filter(|count| (1..=MAX_COUNT).contains(count)).map(|count| count as usize);
        self.or(key, &format!("a whole number from 1 to {MAX_COUNT}"), default.into(), read)
    }

    /// A count for each layer, from one for all or from a list.
    pub fn counts(&self, key: &str, layers: usize) -> Result<Vec<usize>> {
        if !self.get(key).is_array() {
            return Ok(vec![self.count(key, None)?; layers]);
        }
        let read = |value: &Value| Some(value.as_u64().filter(|count| (1..=MAX_COUNT).contains(count))? as usize);
        self.list(key, "a positive whole number for each layer", layers, read).map(Option::unwrap_or_default)
    }

    /// The same settings, with the first item in place of each of these lists.
    pub fn with_firsts(&self, keys: &[&str]) -> Self {
        let own = |key| if keys.contains(&key) { self.get(key).get(0).unwrap_or(self.get(key)) } else { self.get(key) };
        let values = self.keys().map(|key| (key, own(key).clone())).collect();
        Self { path: self.path.clone(), values, prefix: self.prefix.clone() }
    }

    pub fn positive(&self, key: &str, default: impl Into<Option<f64>>) -> Result<f64> {
        self.or(key, "a positive number", default.into(), |value| value.as_f64().filter(|&number| number > 0.0))
    }

    /// A positive number, if there is one.
    pub fn factor(&self, key: &str) -> Result<Option<f32>> {
        (!self.get(key).is_null()).then(|| self.positive(key, None).map(|factor| factor as f32)).transpose()
    }

    /// As [`factor`](Self::factor), for a GGUF header, where 0 stands for none.
    pub fn nonzero_factor(&self, key: &str) -> Result<Option<f32>> {
        if self.get(key).as_f64() == Some(0.0) { Ok(None) } else { self.factor(key) }
    }

    /// The same for a whole number.
    pub fn nonzero_count(&self, key: &str) -> Result<Option<usize>> {
        (!self.get(key).is_null() && self.get(key) != 0).then(|| self.count(key, None)).transpose()
    }

    /// The first `len` items of a list, if there is one.
    pub fn list<V>(
        &self,
        key: &str,
        expected: &str,
        len: usize,
        read: impl Fn(&Value) -> Option<V>,
    ) -> Result<Option<Vec<V>>> {
        let items = |value: &Value| value.as_array()?.get(..len)?.iter().map(&read).collect::<Option<_>>().map(Some);
        self.or(key, expected, Some(None), items)
    }

    pub fn positives(&self, key: &str, len: usize) -> Result<Vec<f64>> {
        let read = |value: &Value| {
            let items = value.as_array().filter(|items| items.len() == len)?;
            items.iter().map(|item| item.as_f64().filter(|&number| number > 0.0)).collect()
        };
        self.or(key, &format!("a list of {len} positive numbers"), None, read)
    }

    pub fn layers(&self, key: &str) -> Result<usize> {
        let layers = self.count(key, None)?;
        if layers <= MAX_LAYERS { Ok(layers) } else { Err(self.refuse(key, format_args!("at most {MAX_LAYERS}"))) }
    }

    /// The heads of keys and values, and the size of a head.
    pub fn head_sizes(&self, [groups_key, size_key]: [&str; 2], width: usize, heads: usize) -> Result<(usize, usize)> {
        let (groups, size) = (self.count(groups_key, heads)?, self.count(size_key, width / heads)?);
        if !heads.is_multiple_of(groups) {
            return Err(self.refuse(groups_key, format_args!("a divisor of the {heads} heads")));
        }
        Ok((groups, self.head_size(size_key, size)?))
    }

    pub fn head_size(&self, key: &str, default: usize) -> Result<usize> {
        match self.count(key, default)? {
            size if (2..=MAX_CACHED_HEAD).contains(&size) && size % 2 == 0 => Ok(size),
            size => Err(self.refuse(key, format_args!("even and from 2 to {MAX_CACHED_HEAD}, not {size}"))),
        }
    }

    pub fn flag(&self, key: &str, default: bool) -> Result<bool> {
        self.or(key, "true or false", Some(default), Value::as_bool)
    }

    /// What `choices` has for the text under `key`.
    pub fn choice<V: Copy>(&self, key: &str, default: Option<&str>, choices: &[(&str, V)]) -> Result<V> {
        let name = if self.get(key).is_null() { default } else { self.get(key).as_str() };
        let names = || choices.iter().map(|(name, _)| format!("{name:?}")).collect::<Vec<_>>().join(" or ");
        let found = choices.iter().find(|(known, _)| Some(*known) == name);
        found.map(|&(_, value)| value).ok_or_else(|| self.refuse(key, names()))
    }

    /// None, one, or a list.
    pub fn tokens(&self, key: &str) -> Result<Vec<i32>> {
        let one = |value: &Value| i32::try_from(value.as_i64()?).ok();
        let read = |value: &Value| {
            value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(one).collect()
        };
        self.or(key, "a token or a list of tokens", Some(Vec::new()), read)
    }
}
