//! A loaded model: its interface, its weights, and the ways to run and save it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use prost::bytes::Bytes;

use super::file::proto::{self, Parsed, decode};
use super::file::save::Skeleton;
use super::file::tensors::{self, Folder, Stored};
use super::fuse::{fuse, recognised};
use super::graph::{Constants, Frame, Graph, Slot};
use super::host::{Host, OP, folds, upload};
use super::lower::{Lowered, Lowering};
use super::replay::Segments;
use super::roles::{Role, right_operands, roles};
use super::value::{Value, for_floats};
use crate::io::failure;
use crate::io::file::Opened;
use crate::nn::{Members, Module, TrainingMode};
use crate::ops::setters;
use crate::runtime::capture_id;
use crate::tensor::with_float;
use crate::{AnyTensor, DType, Device, Error, Result, Rng, StateDict, dispatch, no_grad};

/// Protobuf's limit on a message.
const MAX_FILE_BYTES: u64 = i32::MAX as u64;

/// Settings for [`Model::load_with`].
#[derive(Debug, Clone, Copy)]
pub struct Options {
    dtype: DType,
    graphs: usize,
    seed: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { dtype: DType::F32, graphs: 4, seed: 0 }
    }
}

impl Options {
    setters! {
        /// The float type in which a model of `f32` keeps its weights and computes. Its outputs are still `f32`.
        dtype: DType;
        /// For how many sets of input shapes [`Model::run`] keeps graphs. The default is 4, and with 0 it captures none.
        graphs: usize;
        /// The seed of the model's random ops and dropout. The default is 0.
        seed: u64;
    }
}

/// The size of an axis, as a file declares it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Dim {
    /// Exactly this.
    Fixed(usize),
    /// Any size. The name may be empty.
    Dynamic(String),
}

/// An input or an output of a model. It prints as `input_ids: i64 [batch, 128]`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ValueInfo {
    /// Its name.
    pub name: String,
    /// Its element type, unless the file leaves that open.
    pub dtype: Option<DType>,
    /// Its axes, unless the file leaves even their number open.
    pub shape: Option<Vec<Dim>>,
}

impl ValueInfo {
    fn of(info: &proto::ValueInfo) -> Parsed<Self> {
        let tensor = info.kind.clone().and_then(|kind| kind.tensor_type).unwrap_or_default();
        let dim = |bytes| {
            let dim: proto::Dimension = decode(bytes)?;
            Ok(dim.dim_value.and_then(|size| size.try_into().ok()).map_or(Dim::Dynamic(dim.dim_param), Dim::Fixed))
        };
        let shape = tensor.shape.as_ref().map(|shape| shape.dim.iter().map(dim).collect::<Parsed<_>>()).transpose()?;
        Ok(Self { name: info.name.clone(), dtype: tensors::dtype(tensor.elem_type.into()).ok(), shape })
    }

    /// Any float serves for a float, and a narrower integer for `i64`.
    fn takes(&self, x: &AnyTensor) -> bool {
        let fits = |(dim, &size): (&Dim, _)| !matches!(*dim, Dim::Fixed(own) if own != size);
        let converts = |own: DType| match x.dtype() {
            given if given.is_float() => own.is_float(),
            given => own == given || own == DType::I64,
        };
        let has_shape = |shape: &Vec<Dim>| shape.len() == x.shape().len() && shape.iter().zip(x.shape()).all(fits);
        self.dtype.is_none_or(converts) && self.shape.as_ref().is_none_or(has_shape)
    }
}

impl fmt::Display for ValueInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dim = |dim: &Dim| match dim {
            Dim::Fixed(size) => size.to_string(),
            Dim::Dynamic(name) if name.is_empty() => "?".into(),
            Dim::Dynamic(name) => name.escape_debug().to_string(),
        };
        let shape =
            self.shape.as_ref().map_or("…".into(), |shape| shape.iter().map(dim).collect::<Vec<_>>().join(", "));
        write!(
            f,
            "{}: {} [{shape}]",
            self.name.escape_debug(),
            self.dtype.map_or("?".into(), |dtype| dtype.to_string())
        )
    }
}

struct Initializer {
    name: String,
    slot: Slot,
    role: Role,
    /// Its type in the file.
    dtype: DType,
}

/// An ONNX model on a device. As a [`Module`], its parameters are its weights, under their names in the file.
pub struct Model {
    graph: Graph,
    files: Vec<PathBuf>,
    inputs: Vec<ValueInfo>,
    optional_inputs: Vec<(ValueInfo, Slot)>,
    outputs: Vec<ValueInfo>,
    ops: BTreeMap<String, usize>,
    initializers: Vec<Initializer>,
    constants: Constants,
    /// `None` if the file could not be written again.
    skeleton: Option<Skeleton>,
    options: Options,
    mode: TrainingMode,
    rng: Rng,
    segments: Mutex<Segments>,
}

impl Model {
    /// Reads a model and its external data.
    ///
    /// # Errors
    /// [`Error::File`] for a damaged file, and for one with ops, attributes or types that vulkern lacks. That error lists
    /// them all.
    pub fn load(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(device, path, Options::default())
    }

    /// As [`load`](Self::load), with settings.
    pub fn load_with(device: &Device, path: impl AsRef<Path>, options: Options) -> Result<Self> {
        let path = path.as_ref();
        crate::runtime::refuse_in_capture(OP, "a model is loaded before a capture")?;
        if !options.dtype.is_float() {
            return Err(Error::argument(OP, "dtype", "a float type", options.dtype));
        }
        let damaged = |reason| failure(path, reason);
        let file = read(path)?;
        let model: proto::Model = decode(&file).map_err(damaged)?;
        let main =
            model.graph.as_ref().ok_or_else(|| failure(path, "is cut short, or is no ONNX model: it has no graph"))?;
        let main: proto::Graph = decode(main).map_err(damaged)?;

        let folder = Folder::of(path);
        let mut lowering = Lowering::new(&folder, file.len());
        let lowered = lowering.model(&model, &main);
        // What we lack can make a sound file look damaged, so it comes first.
        if !lowering.lacking.is_empty() {
            let list = lowering.lacking.iter().map(|(what, count)| format!("{} ({count})", what.escape_debug()));
            return Err(damaged(format!("needs what vulkern lacks: {}", list.collect::<Vec<_>>().join(", "))));
        }
        let Lowered { graph, initializers, inputs, optional_inputs, outputs } = lowered.map_err(damaged)?;
        if lowering.has_halves && options.dtype != DType::F32 {
            return Err(Error::argument(OP, "dtype", "left out for a model with half types of its own", options.dtype));
        }
        let described = |infos: &[proto::ValueInfo]| infos.iter().map(ValueInfo::of).collect::<Parsed<Vec<_>>>();
        let (inputs, outputs) = (described(&inputs).map_err(damaged)?, described(&outputs).map_err(damaged)?);
        let optional_inputs = optional_inputs.iter().map(|(info, slot)| Ok((ValueInfo::of(info)?, *slot)));
        let optional_inputs: Vec<_> = optional_inputs.collect::<Parsed<_>>().map_err(damaged)?;

        let stored = &lowering.constants;
        let data = inputs.iter().zip(&graph.inputs).filter(|(info, _)| info.dtype.is_none_or(DType::is_float));
        let roles = roles(&graph, data.map(|(_, &slot)| slot), &initializers, stored);
        let initializers = initializers.into_iter().zip(roles);
        let initializers: Vec<_> = initializers
            .map(|((name, slot), role)| Initializer { name, slot, role, dtype: stored[&slot].dtype })
            .collect();
        let roles: BTreeMap<Slot, Role> = initializers.iter().map(|each| (each.slot, each.role)).collect();
        let operands = right_operands(&graph);
        let placed = |(slot, stored): (&Slot, &Stored)| {
            let role = *roles.get(slot).unwrap_or(&Role::Constant);
            Ok((*slot, place(device, stored, role, options.dtype, operands.contains(slot))?))
        };
        let mut constants: Constants = stored.iter().map(placed).collect::<Result<_>>()?;

        // A rewrite must not rely on a value that the caller can replace.
        let mut own = constants.clone();
        optional_inputs.iter().for_each(|(_, slot)| drop(own.remove(slot)));
        let fixed = own.keys().copied().filter(|slot| roles.get(slot).is_none_or(|&role| role == Role::Constant));
        let graph = fuse(&graph, &own, &fixed.collect(), device, options.dtype)?;
        // What no node reads any more, such as repacked weights, is only kept for saving.
        for (slot, value) in constants.iter_mut().filter(|(slot, _)| graph.captured.binary_search(slot).is_err()) {
            if roles.get(slot).is_none_or(|&role| role == Role::Constant) {
                *value = Value::Host(value.to_host()?);
            }
        }
        Ok(Self {
            graph,
            files: folder.files(),
            inputs,
            optional_inputs,
            outputs,
            initializers,
            constants,
            skeleton: (!lowering.has_inner_external)
                .then(|| Skeleton::of(&model, &main))
                .transpose()
                .map_err(damaged)?,
            ops: lowering.counts,
            options,
            mode: TrainingMode::default(),
            rng: Rng::new(device, options.seed)?,
            segments: Mutex::new(Segments::new(options.graphs)),
        })
    }

    /// The inputs that a run needs, in the file's order. An input that has an initialiser may be given too.
    pub fn inputs(&self) -> &[ValueInfo] {
        &self.inputs
    }

    /// The outputs, in the file's order.
    pub fn outputs(&self) -> &[ValueInfo] {
        &self.outputs
    }

    /// The model's file, and then those of its external data.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// How many nodes of each op the file has.
    pub fn ops(&self) -> &BTreeMap<String, usize> {
        &self.ops
    }

    /// How often each pattern that exporters spell out, such as `"attention"`, was recognised.
    pub fn patterns(&self) -> BTreeMap<String, usize> {
        recognised(&self.graph)
    }

    /// How many graphs [`run`](Self::run) holds: for each set of input shapes one, and more where sizes depend on data.
    pub fn graphs(&self) -> usize {
        self.segments.lock().len()
    }

    /// The generator of the model's random ops and dropout. Its state belongs in a checkpoint.
    pub fn rng(&self) -> &Rng {
        &self.rng
    }

    /// The outputs for these named inputs, without gradients. The first run with a set of shapes captures a graph, which
    /// later ones replay with the weights as they then are. The results are the caller's own.
    ///
    /// # Errors
    /// [`Error::Argument`] for an input that is missing, unknown or not as declared, and [`Error::Node`] for a node that
    /// cannot take its inputs. A bad index gives [`Error::Index`] when a result is read.
    pub fn run<N: AsRef<str>, X: Into<AnyTensor>>(
        &self,
        inputs: impl IntoIterator<Item = (N, X)>,
    ) -> Result<StateDict> {
        let inputs = named(inputs);
        no_grad(|| {
            let frame = self.frame(inputs, false)?;
            // The lock lasts until the results are copied out of the graphs.
            let mut segments = (self.options.graphs > 0 && capture_id().is_none()).then(|| self.segments.lock());
            match &mut segments {
                Some(segments) => segments.run(&frame, &self.graph.nodes)?,
                None => self.graph.nodes.iter().try_for_each(|node| frame.step(node))?,
            }
            let own = |(name, y): (String, AnyTensor)| {
                Ok((name, dispatch!(y.dtype(), T => y.to_typed::<T>()?.deep_clone()?.into())))
            };
            self.results(&frame)?.into_iter().map(own).collect()
        })
    }

    /// As [`run`](Self::run), op by op and on the tape, for training. A whole step can be [captured](Device::capture),
    /// unless the model has sizes that depend on data.
    pub fn forward<N: AsRef<str>, X: Into<AnyTensor>>(
        &self,
        inputs: impl IntoIterator<Item = (N, X)>,
    ) -> Result<StateDict> {
        let frame = self.frame(named(inputs), true)?;
        self.graph.nodes.iter().try_for_each(|node| frame.step(node))?;
        self.results(&frame)
    }

    /// Writes the model's file with the weights as they are now, in their original types. If the original had external
    /// data, or if it is past 2 GB, the weights go into a second file, whose name has `.data` added.
    ///
    /// # Errors
    /// As [`io::save`](crate::io::save).
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let reason = "cannot be written: the model has external data inside its nodes";
        let skeleton = self.skeleton.as_ref().ok_or_else(|| failure(path, reason))?;
        let values: Vec<_> = self.initializers.iter().map(|each| (each.dtype, &self.constants[&each.slot])).collect();
        skeleton.save(path, self.rng.device(), &values)
    }

    fn frame(&self, inputs: Vec<(String, AnyTensor)>, learns: bool) -> Result<Frame<'_>> {
        let device = self.rng.device();
        let required = || self.inputs.iter().zip(&self.graph.inputs);
        let mut values = BTreeMap::new();
        for (name, x) in inputs {
            let mut known = required().chain(self.optional_inputs.iter().map(|(info, slot)| (info, slot)));
            let Some((info, &slot)) = known.find(|(info, _)| info.name == name) else {
                let names: Vec<_> = self.inputs.iter().map(|info| &info.name).collect();
                return Err(Error::argument(OP, "inputs", format_args!("named {names:?}"), name));
            };
            if x.device() != device {
                return Err(Error::WrongDevice { op: OP, argument: "inputs" });
            }
            if !info.takes(&x) {
                return Err(Error::argument(OP, "inputs", info, x));
            }
            if values.insert(slot, x.cast(info.dtype.unwrap_or(x.dtype()))?.into()).is_some() {
                return Err(Error::argument(OP, "inputs", "given once each", name));
            }
        }
        if let Some((info, _)) = required().find(|(_, slot)| !values.contains_key(slot)) {
            return Err(Error::argument(OP, "inputs", info, format_args!("no tensor of that name")));
        }
        Ok(Frame {
            device,
            constants: &self.constants,
            rng: &self.rng,
            half: Some(self.options.dtype).filter(|&dtype| dtype != DType::F32),
            training: self.mode.is_training(),
            learns,
            trips_left: None.into(),
            values: values.into(),
        })
    }

    fn results(&self, frame: &Frame) -> Result<StateDict> {
        let result = |(info, &slot): (&ValueInfo, &Slot)| {
            let y = frame.get(slot)?;
            Ok((info.name.clone(), y.matched(info.dtype.unwrap_or(y.dtype()))?.to_device(frame.device)?))
        };
        self.outputs.iter().zip(&self.graph.outputs).map(result).collect()
    }
}

fn named<N: AsRef<str>, X: Into<AnyTensor>>(inputs: impl IntoIterator<Item = (N, X)>) -> Vec<(String, AnyTensor)> {
    inputs.into_iter().map(|(name, x)| (name.as_ref().into(), x.into())).collect()
}

fn read(path: &Path) -> Result<Bytes> {
    let file = Opened::new(path)?;
    if file.len > MAX_FILE_BYTES {
        return Err(failure(path, format_args!("is past protobuf's limit of {MAX_FILE_BYTES} bytes")));
    }
    let bytes = file.read(0..file.len)?;
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(failure(path, "is a Git LFS pointer, and not the model: run `git lfs pull`"));
    }
    Ok(bytes.into())
}

/// Puts a stored tensor where its role needs it. `working` is the type of parameters that are stored as `f32`. With
/// `by_columns`, a matrix that is a parameter lies column by column.
fn place(device: &Device, stored: &Stored, role: Role, working: DType, by_columns: bool) -> Result<Value> {
    let (Stored { dtype, shape, .. }, bytes) = (stored, stored.bytes()?);
    if role == Role::Constant && folds(shape) {
        let host = Host { dtype: *dtype, shape: shape.clone(), bytes: bytes.to_vec() };
        return Ok(host.into());
    }
    let x = upload(device, *dtype, shape, &bytes)?;
    if role != Role::Parameter {
        return Ok(x.into());
    }
    let x = if *dtype == DType::F32 && working != DType::F32 {
        let (x, most) = (x.to_typed::<f32>()?, super::host::largest(working));
        AnyTensor::from(x.isinf()?.where_cond::<f32>(&x, x.clamp(-most, most)?)?).cast(working)?
    } else {
        x
    };
    for_floats!(x.dtype(), T => {
        let x = x.to_typed::<T>()?;
        let x = if by_columns && x.rank() == 2 { x.transpose(0, 1)?.contiguous()?.transpose(0, 1)? } else { x };
        Ok(x.requires_grad().into())
    })
}

impl Module for Model {
    fn members(&self, members: &mut Members) {
        for Initializer { name, slot, role, .. } in &self.initializers {
            match (role, &self.constants[slot]) {
                (Role::Parameter, Value::Device(x)) => {
                    with_float!(x.dtype(), T => members.parameter(name, &x.typed::<T>()))
                }
                (Role::Buffer, Value::Device(x)) => with_float!(x.dtype(), T => members.buffer(name, &x.typed::<T>())),
                _ => members,
            };
        }
        members.mode(&self.mode);
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("inputs", &self.inputs).field("outputs", &self.outputs).finish_non_exhaustive()
    }
}
