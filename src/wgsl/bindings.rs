//! The arguments of a launch, checked against what the entry point uses.

use std::fmt;

use super::Kernel;
use super::resource::Resource;
use crate::runtime::Binding;
use crate::{AnyTensor, Element, Error, Result, Tensor};

/// Names a binding. A `&str` is its variable, a `(u32, u32)` its group and number, and a `u32` its number in group 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slot<'a> {
    /// The variable's name.
    Name(&'a str),
    /// `@group` and `@binding`.
    #[allow(missing_docs)]
    At { group: u32, binding: u32 },
}

impl<'a> From<&'a str> for Slot<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

impl From<(u32, u32)> for Slot<'_> {
    fn from((group, binding): (u32, u32)) -> Self {
        Self::At { group, binding }
    }
}

impl From<u32> for Slot<'_> {
    fn from(binding: u32) -> Self {
        Self::At { group: 0, binding }
    }
}

/// The arguments of one launch of a [`Kernel`].
///
/// Each binding that the entry point uses must be given once. Others that the module declares may be, and are ignored.
#[must_use = "nothing runs until `launch`"]
pub struct Bindings<'a> {
    kernel: &'a Kernel,
    given: Vec<(Slot<'a>, Argument)>,
}

enum Argument {
    Tensor(Box<dyn Operand>),
    /// The bytes, and the name of their type.
    Value(Vec<u8>, &'static str),
}

/// A tensor of any element type.
trait Operand {
    fn any(&self) -> AnyTensor;
    fn binding(&self) -> Binding<'_>;
    fn admit(&self, op: &'static str, resource: &Resource) -> Result<()>;
    fn copied(&self, op: &'static str) -> Result<Box<dyn Operand>>;
    fn restore(&self, op: &'static str, copy: &dyn Operand) -> Result<()>;
}

impl<T: Element> Operand for Tensor<T> {
    fn any(&self) -> AnyTensor {
        self.into()
    }

    fn binding(&self) -> Binding<'_> {
        Tensor::binding(self)
    }

    fn admit(&self, op: &'static str, resource: &Resource) -> Result<()> {
        match (resource.reads, resource.writes) {
            (_, true) => self.expect_writable(op),
            (true, false) => self.expect_untracked(op),
            (false, false) => Ok(()),
        }
    }

    fn copied(&self, op: &'static str) -> Result<Box<dyn Operand>> {
        Ok(Box::new(self.untracked_copy::<T>(op)?))
    }

    fn restore(&self, op: &'static str, copy: &dyn Operand) -> Result<()> {
        self.assign(op, &copy.any().typed::<T>())
    }
}

impl<'a> Bindings<'a> {
    pub(super) fn new(kernel: &'a Kernel) -> Self {
        Self { kernel, given: Vec::new() }
    }

    /// Binds a tensor's elements, in row-major order, to a storage or uniform buffer. A view that is not contiguous or
    /// not aligned for a descriptor goes through a copy.
    pub fn tensor<T: Element>(mut self, slot: impl Into<Slot<'a>>, tensor: &Tensor<T>) -> Self {
        self.given.push((slot.into(), Argument::Tensor(Box::new(tensor.clone()))));
        self
    }

    /// Binds a number, an array or a `#[repr(C)]` struct to a buffer that is only read. Its type must be the shader's,
    /// so write `&10.0f32`. A graph replays the value of its capture, so bind a tensor where it must change.
    pub fn value(mut self, slot: impl Into<Slot<'a>>, value: &impl bytemuck::NoUninit) -> Self {
        let value = Argument::Value(bytemuck::bytes_of(value).to_vec(), std::any::type_name_of_val(value));
        self.given.push((slot.into(), value));
        self
    }

    /// Runs this many workgroups along each axis. It returns as soon as the work is recorded.
    ///
    /// # Errors
    /// All come before anything runs: [`Error::Contract`] for a binding that is missing, unknown, given twice, of the
    /// wrong type or size, or written while it overlaps another; [`Error::Limit`]; and [`Error::Gradient`] for a
    /// tracked tensor, since a gradient comes only from [`Tensor::with_backward`].
    pub fn launch(self, groups: [usize; 3]) -> Result<()> {
        let Kernel { program, resources, device, .. } = self.kernel;
        let op = program.name;
        let [_, y, z] = device.capabilities().wgsl.groups;
        for (count, limit) in groups.into_iter().zip([device.info().limits.groups, y, z]) {
            Error::within(op, count, limit, "workgroups along an axis")?;
        }
        let arguments = self.in_order()?;
        self.check(&arguments)?;
        if groups.contains(&0) {
            return Ok(());
        }

        // Each argument's own tensor if it has one, and the one that takes its place if it needs one.
        let mut operands = Vec::new();
        for (argument, resource) in arguments.iter().zip(resources) {
            operands.push(match argument {
                Argument::Value(bytes, _) => {
                    let uploaded: Box<dyn Operand> = Box::new(Tensor::from_slice(device, bytes, [bytes.len()])?);
                    (None, Some(uploaded))
                }
                Argument::Tensor(tensor) => {
                    if resource.writes {
                        tensor.binding().assume_written(op)?;
                    }
                    (Some(tensor), (!tensor.binding().fits_descriptor()).then(|| tensor.copied(op)).transpose()?)
                }
            });
        }
        let bound = operands.iter().filter_map(|(own, stand_in)| stand_in.as_ref().or(*own));
        let buffers: Vec<_> =
            bound.zip(resources).map(|(tensor, resource)| (tensor.binding(), resource.writes)).collect();
        program.run(device, &buffers, groups.map(|count| count as u32))?;
        for (operand, resource) in operands.iter().zip(resources) {
            if let ((Some(own), Some(copy)), true) = (operand, resource.writes) {
                own.restore(op, copy.as_ref())?;
            }
        }
        Ok(())
    }

    fn broken(&self, reason: String) -> Error {
        Error::Contract { op: "wgsl", kernel: self.kernel.program.name, reason }
    }

    /// The argument of each resource.
    fn in_order(&self) -> Result<Vec<&Argument>> {
        let declared = &self.kernel.declared;
        if let Some((slot, _)) = self.given.iter().find(|(slot, _)| !declared.iter().any(|place| place.is(*slot))) {
            let slot = match slot {
                Slot::Name(name) => format!("`{name}`"),
                Slot::At { group, binding } => format!("{binding} in group {group}"),
            };
            return Err(self.broken(format!("the module has no binding {slot}")));
        }
        let find = |Resource { place, .. }: &Resource| {
            let mut given = self.given.iter().filter(|(slot, _)| place.is(*slot));
            match (given.next(), given.next()) {
                (Some((_, argument)), None) => Ok(argument),
                (None, _) => Err(self.broken(format!("{place} is not bound"))),
                _ => Err(self.broken(format!("{place} is bound twice"))),
            }
        };
        self.kernel.resources.iter().map(find).collect()
    }

    fn check(&self, arguments: &[&Argument]) -> Result<()> {
        let Kernel { program, resources, device, .. } = self.kernel;
        let op = program.name;
        let mut earlier = Vec::<(Binding, &Resource)>::new();
        for (argument, resource) in arguments.iter().zip(resources) {
            let bytes = match argument {
                Argument::Value(..) if resource.writes => {
                    return Err(self.broken(format!("{} is written, so it takes a tensor", resource.place)));
                }
                Argument::Value(bytes, type_name) => {
                    resource.check_value(type_name, bytes.len()).map_err(|why| self.broken(why))?;
                    bytes.len() as u128
                }
                Argument::Tensor(tensor) => {
                    let (any, binding) = (tensor.any(), tensor.binding());
                    if any.device() != device {
                        return Err(Error::WrongDevice { op, argument: "tensor" });
                    }
                    resource.check_type(any.dtype()).map_err(|why| self.broken(why))?;
                    tensor.admit(op, resource)?;
                    let clashes = |(other, its): &&(Binding, &Resource)| {
                        (resource.writes || its.writes) && binding.overlaps(other)
                    };
                    if let Some((_, other)) = earlier.iter().find(clashes) {
                        return Err(
                            self.broken(format!("{} overlaps {}, and one is written", other.place, resource.place))
                        );
                    }
                    earlier.push((binding, resource));
                    any.numel() as u128 * any.dtype().bytes() as u128
                }
            };
            Error::within(op, bytes, device.capabilities().wgsl.binding_bytes, "bytes in a binding")?;
            resource.check_size(bytes as usize).map_err(|why| self.broken(why))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Bindings<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slots: Vec<_> = self.given.iter().map(|(slot, _)| slot).collect();
        f.debug_struct("Bindings").field("kernel", self.kernel).field("slots", &slots).finish()
    }
}
