//! A shader's text with its includes expanded, checked for ways around the accessors.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::Path;

use crate::error::{Error, Result};

/// The includes that every kernel can name.
const LIBRARY: [(&str, &str); 3] = [
    ("math.glsl", include_str!("../glsl/math.glsl")),
    ("philox.glsl", include_str!("../glsl/philox.glsl")),
    ("reduce.glsl", include_str!("../glsl/reduce.glsl")),
];

pub struct Source {
    pub path: String,
    pub text: String,
    words: HashSet<String>,
    included: HashSet<String>,
}

pub fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl Source {
    pub fn load(root: &Path, prelude: Option<&str>, path: &str) -> Result<Self> {
        let path = format!("shaders/{path}");
        let mut source =
            Self { path: path.clone(), text: String::new(), words: HashSet::new(), included: HashSet::new() };
        for path in prelude.map(|prelude| format!("shaders/{prelude}")).into_iter().chain([path]) {
            source.append(root, &path, &crate::read_text(root, Path::new(&path))?)?;
        }
        Ok(source)
    }

    pub fn uses(&self, word: &str) -> bool {
        self.words.contains(word)
    }

    fn append(&mut self, root: &Path, path: &str, text: &str) -> Result<()> {
        if !self.included.insert(path.to_owned()) {
            return Ok(());
        }
        let _ = writeln!(self.text, "#line 1 {path:?}");
        for (line, number) in without_comments(text).lines().zip(1..) {
            let directive = line.trim().strip_prefix('#').map(str::trim_start);
            if let Some(name) = directive.and_then(|directive| directive.strip_prefix("include")) {
                let name = name.trim().trim_matches('"');
                let local = format!("shaders/{name}");
                match LIBRARY.iter().find(|(known, _)| *known == name) {
                    Some((_, text)) => self.append(root, name, text)?,
                    None if root.join(&local).is_file() => {
                        self.append(root, &local, &crate::read_text(root, Path::new(&local))?)?
                    }
                    None => return Err(Error::at(path, number, format!("there is no file {local} to include"))),
                }
                let _ = writeln!(self.text, "#line {} {path:?}", number + 1);
                continue;
            }
            let words = || line.split(|c| !is_word(c)).filter(|word| !word.is_empty());
            // Both of these could build a forbidden word from harmless parts.
            if line.contains("##") || line.strip_suffix('\\').is_some_and(|line| line.ends_with(|c| c != ' ')) {
                return Err(Error::at(path, number, "a shader may not join words with `##` or `\\`"));
            }
            if let Some((word, why)) = words().find_map(|word| Some((word, forbidden(word)?))) {
                return Err(Error::at(path, number, format!("`{word}` {why}")));
            }
            self.words.extend(words().map(str::to_owned));
            let _ = writeln!(self.text, "{line}");
        }
        Ok(())
    }
}

fn forbidden(word: &str) -> Option<&'static str> {
    let private = ["vk_", "VK_", "spirv_", "buffer_reference"].iter().any(|prefix| word.starts_with(prefix));
    match word {
        _ if private || matches!(word, "buffer" | "uniform" | "layout") => {
            Some("bypasses the accessors: reach memory through load_NAME and store_NAME")
        }
        "extension" | "version" | "main" => Some("belongs to the generated header: write `void kernel(uint, uint)`"),
        "gl_WorkGroupID" | "gl_GlobalInvocationID" | "gl_NumWorkGroups" => {
            Some("is wrong when a grid is split: use the arguments of `kernel`")
        }
        _ => None,
    }
}

/// Keeps the line breaks, so that line numbers hold.
fn without_comments(mut text: &str) -> String {
    let mut code = String::new();
    while let Some(slash) = text.find('/') {
        let (before, rest) = text.split_at(slash);
        code += before;
        let end = match rest.as_bytes().get(1) {
            Some(b'/') => rest.find('\n').unwrap_or(rest.len()),
            Some(b'*') => rest[2..].find("*/").map_or(rest.len(), |at| at + 4),
            _ => 1,
        };
        code.push(if end == 1 { '/' } else { ' ' });
        code.extend(rest[..end].matches('\n'));
        text = &rest[end..];
    }
    code + text
}
