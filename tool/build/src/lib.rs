//! Compiles kernel schemas and their GLSL into SPIR-V artifacts and typed Rust launchers.
//!
//! Call it from a build script. It reads `schemas/` and `shaders/` in the package's folder and writes
//! `registry.rs` (contracts and artifacts) and `launchers.rs` (one struct a kernel) to `OUT_DIR`. The package takes
//! them in with `vulkern::include_kernels!()`.
//!
//! ```no_run
//! vulkern_build::Build::new().run();
//! ```

mod abi;
mod accessors;
mod compiler;
mod element;
mod error;
mod expr;
mod header;
mod kernel;
mod launchers;
mod registry;
mod schema;
mod source;
mod store;
mod uniformity;

use std::path::{Path, PathBuf};
use std::{env, fs};

pub use error::Error;
use error::Result;

/// Settings for one run of the kernel compiler.
#[derive(Debug, Clone)]
pub struct Build {
    root: PathBuf,
    out: PathBuf,
    built_in: bool,
    skipped: Vec<String>,
}

/// What a build did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Artifacts that the schemas call for.
    pub artifacts: usize,
    /// Those that were not in the cache.
    pub compiled: usize,
}

impl Build {
    /// A build of the package whose build script is running.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        let folder = |name| env::var_os(name).unwrap_or_default();
        Self::in_folders(folder("CARGO_MANIFEST_DIR"), folder("OUT_DIR"))
    }

    /// A build of `root/schemas` and `root/shaders` into `out`.
    pub fn in_folders(root: impl Into<PathBuf>, out: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), out: out.into(), built_in: false, skipped: Vec::new() }
    }

    /// Leaves out the schemas under `schemas/<family>`, as for a Cargo feature that is off.
    pub fn skip_family(mut self, family: &str) -> Self {
        self.skipped.push(family.to_owned());
        self
    }

    /// Marks the kernels as vulkern's own, whose plain artifacts run in `Fast` mode.
    #[doc(hidden)]
    pub fn built_in(mut self) -> Self {
        self.built_in = true;
        self
    }

    /// Builds, and on an error prints it and ends the build script.
    pub fn run(self) {
        println!("cargo::rerun-if-changed=schemas\ncargo::rerun-if-changed=shaders");
        if let Err(error) = self.try_run() {
            eprintln!("error: {error}");
            std::process::exit(1);
        }
    }

    /// Builds.
    ///
    /// # Errors
    /// The first fault in a schema or a shader, with its file and line.
    pub fn try_run(self) -> Result<Summary> {
        let mut files = Vec::new();
        self.read_schemas(Path::new("schemas"), &mut files)?;
        let catalogue = kernel::resolve(&files, &self.root, self.built_in)?;
        let variants = catalogue.kernels.iter().flat_map(|k| k.variants.iter().map(move |v| (k, v)));
        let job = |(kernel, variant): (_, &kernel::Variant), checked| store::Job {
            text: header::complete(kernel, variant, checked),
            path: variant.source.path.clone(),
        };
        let jobs: Vec<_> = variants.flat_map(|variant| [false, true].map(|checked| job(variant, checked))).collect();
        let (artifacts, compiled) = store::compile_all(&jobs, &self.out.join("spirv"))?;

        let krate = if self.built_in { "crate" } else { "::vulkern" };
        let registry = registry::generate(&catalogue, &artifacts, &compiler::version()?, krate, self.built_in);
        self.write("registry.rs", &registry)?;
        self.write("launchers.rs", &launchers::generate(&catalogue, krate, self.built_in))?;
        if self.built_in {
            self.write("abi.rs", &abi::rust())?;
        }
        Ok(Summary { artifacts: artifacts.len(), compiled })
    }

    fn read_schemas(&self, folder: &Path, files: &mut Vec<schema::File>) -> Result<()> {
        let list = || fs::read_dir(self.root.join(folder))?.map(|entry| Ok(entry?.file_name())).collect();
        let names: std::io::Result<Vec<_>> = list();
        let mut names = names.map_err(|e| Error::io(folder, e))?;
        names.sort();
        for path in names.iter().map(|name| folder.join(name)) {
            if self.skipped.iter().any(|family| path == Path::new("schemas").join(family)) {
                continue;
            }
            if self.root.join(&path).is_dir() {
                self.read_schemas(&path, files)?;
            } else if path.extension().is_some_and(|extension| extension == "json") {
                files.push(schema::File::parse(path.display().to_string(), read_text(&self.root, &path)?)?);
            }
        }
        Ok(())
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.out.join(name);
        fs::write(&path, text).map_err(|e| Error::io(&path, e))
    }
}

fn read_text(root: &Path, path: &Path) -> Result<String> {
    let text = fs::read_to_string(root.join(path)).map_err(|e| Error::io(path, e))?;
    // GLSL ends a line at a lone carriage return too, so the checks of a shader must.
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// `layer_norm` as `LayerNorm`.
fn camel_case(name: &str) -> String {
    name.split('_').filter(|word| !word.is_empty()).map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}
