//! WGSL compute shaders, compiled at run time and run on tensors, eagerly or in a graph.
//!
//! ```
//! use vulkern::{Device, Tensor, wgsl};
//!
//! let module = wgsl::Module::new(
//!     "@group(0) @binding(0) var<storage, read_write> x: array<f32>;
//!      @group(0) @binding(1) var<uniform> factor: f32;
//!      @compute @workgroup_size(64) fn scale(@builtin(global_invocation_id) id: vec3u) {
//!          if id.x < arrayLength(&x) { x[id.x] *= factor; }
//!      }",
//! )?;
//! let device = Device::new()?;
//! let scale = module.kernel(&device, "scale", &[])?;
//! let x = Tensor::from_slice(&device, &[1.0f32, 2.0], [2])?;
//! scale.bindings().tensor("x", &x).value("factor", &10.0f32).launch([1, 1, 1])?;
//! assert_eq!(x.to_vec()?, [10.0, 20.0]);
//! # Ok::<(), vulkern::Error>(())
//! ```

mod bindings;
mod probe;
mod resource;
mod stack;
mod translate;
mod workgroup;

use std::fmt;
use std::sync::Arc;

pub use bindings::{Bindings, Slot};
use resource::{Place, Resource};

use crate::runtime::Program;
use crate::{Device, Error, Result};

/// A parsed and validated WGSL module. It belongs to no device.
pub struct Module {
    source: String,
    entry_points: Vec<String>,
    declared: Vec<Place>,
}

/// One entry point of a [`Module`], compiled for a device.
#[derive(Clone)]
pub struct Kernel {
    program: Arc<Program>,
    /// What the entry point uses, in the order of its descriptors.
    resources: Vec<Resource>,
    /// All that the module declares.
    declared: Vec<Place>,
    workgroup_size: [u32; 3],
    device: Device,
}

impl Module {
    /// Parses and validates `source`.
    ///
    /// # Errors
    /// [`Error::Shader`], with the line; [`Error::Limit`] for a chain of more than 16,384 operators.
    pub fn new(source: &str) -> Result<Self> {
        let source = source.trim_start_matches('\u{feff}');
        stack::with_room(source, || {
            let module = translate::parse(source)?;
            translate::validate(&module, source)?;
            let compute = module.entry_points.iter().filter(|entry| entry.stage == naga::ShaderStage::Compute);
            Ok(Self {
                source: source.to_owned(),
                entry_points: compute.map(|entry| entry.name.clone()).collect(),
                declared: module.global_variables.iter().filter_map(|(_, global)| Place::of(global)).collect(),
            })
        })
    }

    /// The names of the `@compute` functions.
    pub fn entry_points(&self) -> impl Iterator<Item = &str> {
        self.entry_points.iter().map(String::as_str)
    }

    /// Compiles an entry point. `overrides` go by name or by `@id`, and are converted to their declared types.
    ///
    /// # Errors
    /// [`Error::Argument`] for an unknown entry point, or for an override that is unknown, missing or out of range;
    /// [`Error::Limit`] and [`Error::Unsupported`] for what the device cannot run.
    pub fn kernel(&self, device: &Device, entry_point: &str, overrides: &[(&str, f64)]) -> Result<Kernel> {
        if !self.entry_points().any(|name| name == entry_point) {
            let expected = format!("one of {:?}", self.entry_points().collect::<Vec<_>>());
            return Err(Error::argument("wgsl", "entry_point", expected, entry_point));
        }
        let name = Program::intern(entry_point);
        stack::with_room(&self.source, || {
            let translate::Translation { spirv, resources, workgroup_size } =
                self.translate(device, name, overrides)?;
            Ok(Kernel {
                program: Program::new(device, name, &spirv, resources.len() as u32)?,
                resources,
                declared: self.declared.clone(),
                workgroup_size,
                device: device.clone(),
            })
        })
    }
}

impl Kernel {
    /// The `@workgroup_size`, with the overrides applied.
    pub fn workgroup_size(&self) -> [usize; 3] {
        self.workgroup_size.map(|size| size as usize)
    }

    /// Starts the arguments of one launch.
    pub fn bindings(&self) -> Bindings<'_> {
        Bindings::new(self)
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("entry_points", &self.entry_points().collect::<Vec<_>>()).finish()
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").field("entry_point", &self.program.name).field("device", &self.device).finish()
    }
}
