//! The crate's one error type.

use std::fmt;
use std::path::PathBuf;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. The device stays usable after every error but [`Error::DeviceLost`].
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // The messages explain the fields.
pub enum Error {
    /// There is no Vulkan driver, or no device that vulkern can use.
    #[error("no usable Vulkan device: {reason}")]
    #[non_exhaustive]
    NoDevice { reason: String },

    /// A tensor has the wrong shape.
    #[error("{op}: expected `{argument}` to have {expected}, got shape {got:?}")]
    #[non_exhaustive]
    Shape { op: &'static str, argument: &'static str, expected: String, got: Vec<usize> },

    /// An axis that the tensor does not have.
    #[error("{op}: axis {axis} is out of range for rank {rank}")]
    #[non_exhaustive]
    Axis { op: &'static str, axis: isize, rank: usize },

    /// Any other argument or setting with a wrong value.
    #[error("{op}: expected `{argument}` to be {expected}, got {got}")]
    #[non_exhaustive]
    Argument { op: &'static str, argument: &'static str, expected: String, got: String },

    /// The tensors of one op are on different devices.
    #[error("{op}: `{argument}` is on another device than the op's other tensors")]
    #[non_exhaustive]
    WrongDevice { op: &'static str, argument: &'static str },

    /// An index held in a tensor is out of range. It is found on the device, so it comes with every read of a
    /// result that depends on it. `replay` counts the replays of its graph from 1.
    #[error("{op}: index {index} is out of range for size {size}{}", in_replay(*.replay))]
    #[non_exhaustive]
    Index { op: &'static str, index: i64, size: usize, replay: Option<u64> },

    /// The input is past a limit of vulkern or of the device.
    #[error("{op}: {got} is past the limit of {limit} {what}")]
    #[non_exhaustive]
    Limit { op: &'static str, what: &'static str, limit: u64, got: u128 },

    /// Memory ran out, even with the cache freed. Drop some tensors and try again.
    #[error("out of device memory: {requested} bytes requested with {live} in use{}", budget_note(*.budget))]
    #[non_exhaustive]
    OutOfMemory { requested: u64, live: u64, budget: Option<u64> },

    /// The host has no memory left for a tensor's values.
    #[error("{op}: out of host memory: {requested} bytes requested")]
    #[non_exhaustive]
    OutOfHostMemory { op: &'static str, requested: usize },

    /// The device or its driver cannot run this.
    #[error("{op}: {reason}")]
    #[non_exhaustive]
    Unsupported { op: &'static str, reason: String },

    /// A launch does not meet its kernel's schema.
    #[error("{op}: the launch of kernel `{kernel}` breaks its contract: {reason}")]
    #[non_exhaustive]
    Contract { op: &'static str, kernel: &'static str, reason: String },

    /// A shader that is compiled at run time has an error. `line` counts from 1, and `message` quotes it.
    #[error("{message}")]
    #[non_exhaustive]
    Shader { line: Option<usize>, message: String },

    /// A checked artifact caught its kernel breaking the contract.
    #[error("{0}")]
    Fault(Box<Fault>),

    /// Two commands that touch the same memory have no barrier between them. This is a bug in vulkern.
    #[error("no barrier between `{earlier}` and `{later}`, which touch the same memory")]
    #[non_exhaustive]
    Schedule { earlier: &'static str, later: &'static str },

    /// Something that a capture does not allow.
    #[error("{op}: {reason}")]
    #[non_exhaustive]
    Capture { op: &'static str, reason: &'static str },

    /// A gradient cannot be computed.
    #[error("{op}: {reason}")]
    #[non_exhaustive]
    Gradient { op: &'static str, reason: &'static str },

    /// A file cannot be read or written, or is not what it should be.
    #[error("{path:?} {reason}")]
    #[non_exhaustive]
    File { path: PathBuf, reason: String },

    /// The tensors of a file are not those that it should fill.
    #[error("{path:?} does not fit: {keys}")]
    #[non_exhaustive]
    Weights { path: PathBuf, keys: Box<IncompatibleKeys> },

    /// A node of an ONNX model could not run on its inputs.
    #[error("the {op} node {name:?}: {error}")]
    #[non_exhaustive]
    Node { name: String, op: &'static str, error: Box<Error> },

    /// The driver reset the device or refused its work. Its tensors are gone; open a new one.
    #[error("the device was lost")]
    DeviceLost,

    /// Any other failure of the driver.
    #[error("{call} failed: {code}")]
    #[non_exhaustive]
    Vulkan { call: &'static str, code: String },
}

fn budget_note(budget: Option<u64>) -> String {
    budget.map(|bytes| format!(", of a budget of {bytes}")).unwrap_or_default()
}

pub(crate) fn in_replay(replay: Option<u64>) -> String {
    replay.map(|number| format!(", in replay {number} of its graph")).unwrap_or_default()
}

/// `len` zeros, or an error where `vec!` would abort the process.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(op: &'static str, len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len)
        .map_err(|()| Error::OutOfHostMemory { op, requested: len.saturating_mul(size_of::<T>()) })
}

impl Error {
    /// This complaint about an argument in the name of `op`, which has passed that argument on.
    pub(crate) fn in_op(mut self, name: &'static str) -> Self {
        if let Self::Shape { op, .. }
        | Self::Axis { op, .. }
        | Self::Argument { op, .. }
        | Self::WrongDevice { op, .. }
        | Self::Limit { op, .. } = &mut self
        {
            *op = name;
        }
        self
    }

    /// An [`Error::Shape`], for an op of your own. `expected` reads like "two axes".
    pub fn shape(op: &'static str, argument: &'static str, expected: impl fmt::Display, got: &[usize]) -> Self {
        Self::Shape { op, argument, expected: expected.to_string(), got: got.to_vec() }
    }

    /// An [`Error::Argument`], for an op of your own. `expected` reads like "at least 1".
    pub fn argument(
        op: &'static str,
        argument: &'static str,
        expected: impl fmt::Display,
        got: impl fmt::Debug,
    ) -> Self {
        Self::Argument { op, argument, expected: expected.to_string(), got: format!("{got:?}") }
    }

    /// An [`Error::Limit`] if `got` is past `limit`. `what` reads like "axes in a tensor".
    pub(crate) fn within(
        op: &'static str,
        got: impl TryInto<u128>,
        limit: impl TryInto<u64>,
        what: &'static str,
    ) -> Result<()> {
        // Every unsigned type converts, but `usize` has no `Into`.
        let (got, limit) = (got.try_into().unwrap_or(u128::MAX), limit.try_into().unwrap_or(u64::MAX));
        if got <= limit.into() { Ok(()) } else { Err(Self::Limit { op, what, limit, got }) }
    }
}

/// The names by which a file and a [`StateDict`](crate::StateDict) differ.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IncompatibleKeys {
    /// Wanted, and not in the file.
    pub missing: Vec<String>,
    /// In the file, and not wanted.
    pub extra: Vec<String>,
    /// Each with its shape in the file, and the shape wanted.
    pub misshapen: Vec<(String, Vec<usize>, Vec<usize>)>,
}

impl fmt::Display for IncompatibleKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists =
            [("missing", &self.missing), ("extra", &self.extra)].into_iter().filter(|(_, names)| !names.is_empty());
        let shapes =
            self.misshapen.iter().map(|(name, got, wanted)| format!("{name:?} has shape {got:?}, not {wanted:?}"));
        f.write_str(
            &lists.map(|(what, names)| format!("{what} {names:?}")).chain(shapes).collect::<Vec<_>>().join("; "),
        )
    }
}

/// The first bad access of a kernel.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// What the kernel did.
    pub kind: FaultKind,
    /// The op that launched it.
    pub op: &'static str,
    /// The kernel's name in its schema.
    pub kernel: &'static str,
    /// The buffer's name in the schema.
    pub buffer: &'static str,
    /// The element of that buffer.
    pub index: usize,
    /// The buffer's length by its contract.
    pub len: usize,
    /// The workgroup and the lane, unless the fault was found after the dispatch.
    pub invocation: Option<(u32, u32)>,
    /// In a graph, which of its replays, counting from 1.
    pub replay: Option<u64>,
}

/// The ways in which a kernel can break its contract. `Checked` finds the first three, `Audit` all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// A load past the buffer's end. It gave zero.
    ReadOutOfBounds,
    /// A store past the buffer's end. It was dropped.
    WriteOutOfBounds,
    /// A wide access at an address that is not a multiple of its width.
    Misaligned,
    /// Two owners wrote one element.
    SecondWriter,
    /// The contract covers all elements, and one was not written.
    LeftUnwritten,
    /// A load of memory that nothing has written.
    UnwrittenRead,
    /// One workgroup read what another writes in the same dispatch.
    Race,
    /// A store between the elements of a strided view.
    OutsideView,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { op, kernel, buffer, index, len, .. } = self;
        let what = match self.kind {
            FaultKind::ReadOutOfBounds => "read out of bounds",
            FaultKind::WriteOutOfBounds => "wrote out of bounds",
            FaultKind::Misaligned => "made a misaligned access",
            FaultKind::SecondWriter => "has two writers of one element",
            FaultKind::LeftUnwritten => "left an element unwritten",
            FaultKind::UnwrittenRead => "read unwritten memory",
            FaultKind::Race => "read what another workgroup writes",
            FaultKind::OutsideView => "wrote outside its view",
        };
        write!(f, "{op}: kernel `{kernel}` {what}: buffer `{buffer}`, index {index}, length {len}")?;
        self.invocation.map_or(Ok(()), |(group, lane)| write!(f, ", workgroup {group}, lane {lane}"))?;
        f.write_str(&in_replay(self.replay))
    }
}
