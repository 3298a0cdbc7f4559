//! Builds of small packages in temporary folders.

mod artifacts;
mod schemas;
mod shaders;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use vulkern_build::{Build, Error, Summary};

const SCHEMA_FILE: &str = "schemas/math/double.json";
const SCHEMA: &str = r#"{
  "kernels": [
    {
      "name": "double",
      "doc": "Doubles each element.",
      "source": "math/double.comp",
      "types": { "T": ["f32", "bf16"] },
      "params": { "count": "u32", "gain": "f32" },
      "groups": "ceil_div(count, WORKGROUP)",
      "buffers": {
        "x": { "type": "T", "read": "count" },
        "y": { "type": "T", "write": "count", "owner": "invocation", "covers": "all" }
      }
    }
  ]
}
"#;

const SHADER_FILE: &str = "shaders/math/double.comp";
const SHADER: &str = r#"/* A comment may say buffer or layout,
   and take two lines. */
#include "math/twice.glsl"

void kernel(uint group, uint lane) {
    uint i = group * WORKGROUP + lane;
    if (i < args.count) store_y(i, twice(load_x(i)));
}
"#;

const INCLUDE_FILE: &str = "shaders/math/twice.glsl";
const INCLUDE: &str = r#"#include "math.glsl"
#define PLUS(a, b) \
    (a + b)
float twice(float x) { return PLUS(x, x); }
"#;

/// A package that builds, until a test changes it.
struct Package(TempDir);

impl Package {
    fn new() -> Self {
        let package = Self(TempDir::new().unwrap());
        for (file, text) in [(SCHEMA_FILE, SCHEMA), (SHADER_FILE, SHADER), (INCLUDE_FILE, INCLUDE)] {
            package.write(file, text);
        }
        package
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    fn write(&self, file: &str, text: &str) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), text).unwrap();
    }

    #[track_caller]
    fn edit(&self, file: &str, old: &str, new: &str) -> &Self {
        let text = self.read(file);
        assert!(text.contains(old), "{file} has no {old}");
        self.write(file, &text.replacen(old, new, 1));
        self
    }

    fn settings(&self) -> Build {
        Build::in_folders(self.0.path(), self.path("out"))
    }

    fn build(&self) -> Result<Summary, Error> {
        self.settings().try_run()
    }

    #[track_caller]
    fn expect_error(&self, file: &str, line: usize, words: &str) {
        let error = self.build().expect_err(words).to_string().replace('\\', "/");
        let place = format!("{file}:{line}:");
        assert!(error.starts_with(&place) && error.contains(words), "expected {place} and {words:?}, got {error}");
    }
}
