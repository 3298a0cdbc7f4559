//! Kernels with every name resolved and every rule of the schema format checked.

mod buffer;
mod twins;
mod variant;

use std::path::Path;

use indexmap::IndexMap;

pub use buffer::{Access, Buffer, Extent, Typing};
pub use variant::Variant;

use crate::abi;
use crate::error::{Error, Result};
use crate::expr::{Expr, Scope, Symbol};
use crate::schema::{self, File};

/// Vulkan's guaranteed push constants, less the header that every launch has.
const PUSH_WORDS: usize = (128 - 16) / 4;
/// A bit of one word tells whether each buffer is present.
const MAX_BUFFERS: usize = 32;
const MAX_ARRAY: usize = 64;
/// Rust's keywords, which no field of a launcher can be called.
const KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else enum extern false \
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self static struct \
    super trait true try type typeof unsafe unsized use virtual where while yield";

pub struct Catalogue {
    pub enums: IndexMap<String, Vec<String>>,
    pub faults: IndexMap<String, schema::Fault>,
    pub kernels: Vec<Kernel>,
}

pub struct Kernel {
    pub name: String,
    pub doc: String,
    pub list: bool,
    /// Only rewrites launch it, so it has no launcher.
    pub is_twin: bool,
    pub type_names: Vec<String>,
    pub params: Vec<Param>,
    pub constants: Vec<(String, Constant)>,
    pub buffers: Vec<Buffer>,
    pub workgroup: Expr,
    pub groups: Expr,
    pub work: Expr,
    pub variants: Vec<Variant>,
    /// The declared faults that its shaders name, in the order of their codes.
    pub faults: Vec<(String, schema::Fault)>,
}

pub struct Param {
    pub name: String,
    pub kind: ParamKind,
}

#[derive(Clone, Copy)]
pub enum ParamKind {
    U32,
    I32,
    F32,
    Array(usize),
}

impl Param {
    pub fn words(&self) -> usize {
        if let ParamKind::Array(len) = self.kind { len } else { 1 }
    }
}

pub enum Constant {
    Fixed(u32),
    U32,
    Bool,
    Enum { name: String, cases: Vec<String> },
}

impl Kernel {
    /// Whether the arguments go to an argument buffer and not to push constants.
    pub fn spills(&self) -> bool {
        self.list || 2 * self.buffers.len() + self.params.iter().map(Param::words).sum::<usize>() > PUSH_WORDS
    }

    /// The constants that a launch chooses.
    pub fn specialised(&self) -> impl Iterator<Item = &(String, Constant)> {
        self.constants.iter().filter(|(_, constant)| !matches!(constant, Constant::Fixed(_)))
    }
}

pub fn resolve(files: &[File], root: &Path, built_in: bool) -> Result<Catalogue> {
    let mut catalogue = Catalogue { enums: IndexMap::new(), faults: IndexMap::new(), kernels: Vec::new() };
    for file in files {
        for (name, fault) in &file.content.faults {
            let taken = abi::FAULTS.contains(&name.as_str()) || catalogue.faults.contains_key(name);
            if taken || !is_name(name) || *name != name.to_lowercase() {
                return Err(file.error(&["faults", name], format!("fault `{name}` needs a lower-case name of its own")));
            }
            catalogue.faults.insert(name.clone(), fault.clone());
        }
        for (name, cases) in &file.content.enums {
            if !is_name(name) || cases.is_empty() || !cases.iter().all(|case| is_name(case)) {
                return Err(file.error(&[name], format!("enum `{name}` needs a name and cases that are identifiers")));
            }
            if catalogue.enums.insert(name.clone(), cases.clone()).is_some() {
                return Err(file.error(&[name], format!("there is already an enum `{name}`")));
            }
        }
    }
    let program = files.iter().flat_map(|file| &file.content.kernels).find(|schema| schema.name == "program");
    for file in files {
        for written in &file.content.kernels {
            let fused = written.program.zip(program).map(|(hosting, program)| twins::fused(written, hosting, program));
            let list = written.batches.then(|| twins::list(written));
            for schema in [written].into_iter().chain(&fused).chain(&list) {
                let mut context = Context { file, schema, scope: Scope::new() };
                if catalogue.kernels.iter().any(|kernel| kernel.name == schema.name) {
                    return Err(context.error(&[], "another kernel has this name"));
                }
                if !built_in && (schema.program.is_some() || schema.batches) {
                    return Err(context.error(&[], "only vulkern's own kernels take \"program\" and \"batches\""));
                }
                let kernel = context.kernel(&catalogue, root)?;
                catalogue.kernels.push(kernel);
            }
        }
    }
    Ok(catalogue)
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(crate::source::is_word)
}

/// One kernel's schema while it is resolved.
struct Context<'a> {
    file: &'a File,
    schema: &'a schema::Kernel,
    scope: Scope,
}

impl Context<'_> {
    fn error(&self, keys: &[&str], message: impl std::fmt::Display) -> Error {
        let name = self.schema.name.as_str();
        self.file.error(&[&["kernels", name], keys].concat(), format!("kernel `{name}`: {message}"))
    }

    fn expr(&self, keys: &[&str], text: &str) -> Result<Expr> {
        Expr::parse(text, &self.scope).map_err(|why| self.error(keys, why))
    }

    fn kernel(&mut self, catalogue: &Catalogue, root: &Path) -> Result<Kernel> {
        let schema = self.schema;
        self.check_names()?;
        let params = self.params()?;
        let constants = self.constants(&catalogue.enums, params.iter().map(Param::words).sum())?;
        let buffers = self.buffers()?;
        let variants = self.variants(&buffers, root)?;
        let is_raised = |name: &str| variants.iter().any(|variant| variant.source.uses(&abi::fault_macro(name)));
        let faults = catalogue.faults.iter().filter(|(name, _)| is_raised(name));
        Ok(Kernel {
            faults: faults.map(|(name, fault)| (name.clone(), fault.clone())).collect(),
            name: schema.name.clone(),
            doc: schema.doc.clone(),
            list: schema.list,
            is_twin: schema.is_twin,
            type_names: schema.types.keys().cloned().collect(),
            workgroup: self.expr(&["constants"], "WORKGROUP")?,
            groups: self.expr(&["groups"], &schema.groups)?,
            work: self.expr(&["work"], schema.work.as_deref().unwrap_or("0"))?,
            variants,
            params,
            constants,
            buffers,
        })
    }

    /// Parameters, constants and buffers all become fields of one struct.
    fn check_names(&self) -> Result<()> {
        let schema = self.schema;
        let fields = schema.params.keys().chain(schema.constants.keys()).chain(schema.buffers.keys());
        if let Some(name) = fields.clone().chain(schema.types.keys()).chain([&schema.name]).find(|n| !is_name(n)) {
            return Err(self.error(&[name], format!("`{name}` is not an identifier")));
        }
        let keyword = fields.clone().find(|name| KEYWORDS.split(' ').any(|word| name.eq_ignore_ascii_case(word)));
        // The registry's list of kernels is called `ALL`.
        if let Some(name) = keyword.or(schema.name.eq_ignore_ascii_case("all").then_some(&schema.name)) {
            return Err(self.error(&[name], format!("`{name}` is reserved in the generated code")));
        }
        let mut seen = std::collections::HashSet::new();
        if let Some(name) = fields.into_iter().find(|name| !seen.insert(name.to_lowercase())) {
            return Err(self.error(&[name], format!("`{name}` names two arguments")));
        }
        if schema.buffers.values().all(|buffer| buffer.scratch.is_some()) || schema.buffers.len() > MAX_BUFFERS {
            return Err(self.error(&["buffers"], format!("a kernel takes 1 to {MAX_BUFFERS} buffers")));
        }
        Ok(())
    }

    fn params(&mut self) -> Result<Vec<Param>> {
        let mut params = Vec::new();
        let mut first = 0;
        for (name, kind) in &self.schema.params {
            let len = kind.strip_prefix("u32[").and_then(|rest| rest.strip_suffix(']')?.parse().ok());
            let (kind, symbol) = match (kind.as_str(), len) {
                ("u32", _) => (ParamKind::U32, Some(Symbol::Value(first))),
                ("i32", _) => (ParamKind::I32, None),
                ("f32", _) => (ParamKind::F32, None),
                (_, Some(len @ 1..=MAX_ARRAY)) => (ParamKind::Array(len), Some(Symbol::Array { first, len })),
                _ => {
                    let why = format!("`{name}` is `{kind}`, not u32, i32, f32 or u32[N] with N up to {MAX_ARRAY}");
                    return Err(self.error(&["params", name], why));
                }
            };
            self.scope.extend(symbol.map(|symbol| (name.clone(), symbol)));
            let param = Param { name: name.clone(), kind };
            first += param.words();
            params.push(param);
        }
        Ok(params)
    }

    fn constants(&mut self, enums: &IndexMap<String, Vec<String>>, mut next: usize) -> Result<Vec<(String, Constant)>> {
        let mut constants = Vec::new();
        if !self.schema.constants.contains_key("WORKGROUP") {
            constants.push(("WORKGROUP".to_owned(), Constant::Fixed(128)));
        }
        for (name, constant) in &self.schema.constants {
            let constant = match constant {
                schema::Constant::Fixed(value) => Constant::Fixed(*value),
                schema::Constant::Typed(kind) => match (kind.as_str(), enums.get(kind)) {
                    ("u32", _) => Constant::U32,
                    ("bool", _) => Constant::Bool,
                    (_, Some(cases)) => Constant::Enum { name: kind.clone(), cases: cases.clone() },
                    _ => return Err(self.error(&["constants", name], format!("`{kind}` is not u32, bool or an enum"))),
                },
            };
            constants.push((name.clone(), constant));
        }
        for (name, constant) in &constants {
            let symbol = match constant {
                Constant::Fixed(value) => Symbol::Fixed(u64::from(*value)),
                _ => Symbol::Value(next),
            };
            next += usize::from(matches!(symbol, Symbol::Value(_)));
            self.scope.insert(name.clone(), symbol);
        }
        Ok(constants)
    }
}
