//! Runs and fine-tunes ONNX models. docs/onnx.md has the ops and the rules.
//!
//! ```
//! use vulkern::{Device, Tensor, onnx::Model};
//!
//! # let path = "tests/fixtures/onnx/convnet-script.onnx";
//! let device = Device::new()?;
//! let model = Model::load(&device, path)?;
//! let images = Tensor::<f32>::zeros(&device, [5, 3, 8, 8])?;
//! let outputs = model.run([("images", &images)])?;
//! assert_eq!(outputs["logits"].to_typed::<f32>()?.shape(), [5, 3]);
//! # Ok::<(), vulkern::Error>(())
//! ```

// Each module uses only those above it.
mod host;

mod value;

mod mask;

mod graph;

mod file;

mod call;

mod ops;

mod fuse;

mod lower;

mod roles;

mod replay;

mod model;

pub use model::{Dim, Model, Options, ValueInfo};
