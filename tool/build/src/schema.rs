//! A schema file as it is written. docs/adding-a-kernel.md describes each field.

use std::fmt;
use std::hash::Hash;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, de};

pub use crate::abi::Tier;

use crate::element::Element;
use crate::error::{Error, Result};

pub struct File {
    pub path: String,
    text: String,
    pub content: Content,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Content {
    #[serde(default, deserialize_with = "unique")]
    pub enums: IndexMap<String, Vec<String>>,
    #[serde(default, deserialize_with = "unique")]
    pub faults: IndexMap<String, Fault>,
    pub kernels: Vec<Kernel>,
}

/// The parts of the `Error::Argument` that a fault becomes.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub argument: String,
    pub expected: String,
    pub got: String,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kernel {
    pub name: String,
    pub doc: String,
    pub source: String,
    #[serde(default)]
    pub list: bool,
    #[serde(default, deserialize_with = "unique")]
    pub types: IndexMap<String, Vec<Element>>,
    #[serde(default, deserialize_with = "unique")]
    pub tiers: IndexMap<Tier, TierOverrides>,
    /// `false` for a kernel that only speeds up an op, which has another for other devices.
    pub baseline: Option<bool>,
    #[serde(default, deserialize_with = "unique")]
    pub constants: IndexMap<String, Constant>,
    #[serde(default, deserialize_with = "unique")]
    pub params: IndexMap<String, String>,
    pub groups: String,
    pub wide: Option<String>,
    pub work: Option<String>,
    pub shared: Option<String>,
    #[serde(default)]
    pub requires: Vec<String>,
    #[serde(deserialize_with = "unique")]
    pub buffers: IndexMap<String, Buffer>,
    pub program: Option<Hosting>,
    #[serde(default)]
    pub batches: bool,
    /// Whether kernel/twins.rs has made it, and the file that then comes before its source.
    #[serde(skip)]
    pub is_twin: bool,
    #[serde(skip)]
    pub prelude: Option<&'static str>,
}

/// Where a kernel can run a capture's fused program.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Hosting {
    Prologue,
    Epilogue,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TierOverrides {
    pub source: Option<String>,
    #[serde(default, deserialize_with = "unique")]
    pub types: IndexMap<String, Vec<Element>>,
    pub wide: Option<String>,
    pub shared: Option<String>,
    #[serde(default)]
    pub requires: Vec<String>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "a number, \"u32\", \"bool\" or the name of an enum")]
pub enum Constant {
    Fixed(u32),
    Typed(String),
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Buffer {
    #[serde(rename = "type")]
    pub element: String,
    pub read: Option<Extent>,
    pub write: Option<Extent>,
    pub update: Option<Extent>,
    pub scratch: Option<Extent>,
    pub owner: Option<Owner>,
    pub covers: Option<Covers>,
    #[serde(default)]
    pub aliases: Vec<String>,
    pub align: Option<String>,
    pub block: Option<u32>,
    #[serde(default)]
    pub optional: bool,
    #[serde(default)]
    pub secret: bool,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "an expression in quotes, or {\"shape\": …, \"strides\": …}")]
pub enum Extent {
    Dense(String),
    Strided { shape: Axes, strides: Axes },
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub enum Axes {
    Array(String),
    Each(Vec<String>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Owner {
    Invocation,
    Workgroup,
    Shared,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Covers {
    All,
    Some,
}

/// A map in which no key comes twice. Serde's own would keep the last silently.
fn unique<'de, D, K, V>(deserializer: D) -> std::result::Result<IndexMap<K, V>, D::Error>
where
    D: Deserializer<'de>,
    K: Deserialize<'de> + Hash + Eq,
    V: Deserialize<'de>,
{
    struct Entries<K, V>(IndexMap<K, V>);

    impl<'de, K: Deserialize<'de> + Hash + Eq, V: Deserialize<'de>> de::Visitor<'de> for Entries<K, V> {
        type Value = IndexMap<K, V>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> std::result::Result<Self::Value, A::Error> {
            while let Some(name) = map.next_key::<String>()? {
                let key = K::deserialize(de::value::StrDeserializer::new(&name))?;
                if self.0.contains_key(&key) {
                    return Err(de::Error::custom(format!("`{name}` is given twice")));
                }
                self.0.insert(key, map.next_value()?);
            }
            Ok(self.0)
        }
    }

    deserializer.deserialize_map(Entries(IndexMap::new()))
}

impl File {
    pub fn parse(path: String, text: String) -> Result<Self> {
        let content = serde_json::from_str(&text).map_err(|e| Error::at(&path, e.line(), &e))?;
        Ok(Self { path, text, content })
    }

    /// An error at the line reached by finding each of the quoted `keys` after the one before. A definition wins
    /// over an earlier mention.
    pub fn error(&self, keys: &[&str], message: impl fmt::Display) -> Error {
        let next = |from: usize, key: &&str| {
            let quoted = format!("\"{key}\"");
            let mut mentions = self.text[from..].match_indices(&quoted).map(|(at, _)| from + at);
            let defines = |&at: &usize| {
                let before = self.text[..at].trim_end().trim_end_matches(':').trim_end();
                before.ends_with("\"name\"") || self.text[at + quoted.len()..].trim_start().starts_with(':')
            };
            mentions.clone().find(defines).or_else(|| mentions.next()).unwrap_or(from)
        };
        let line = 1 + self.text[..keys.iter().fold(0, next)].matches('\n').count();
        Error::at(&self.path, line, message)
    }
}
