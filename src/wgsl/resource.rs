//! A buffer that an entry point uses, and the tensors that fit it.

use std::collections::HashSet;
use std::fmt;

use naga::valid::GlobalUse;
use naga::{ArraySize, GlobalVariable, Handle, Scalar, Type, TypeInner};

use super::Slot;
use crate::DType;

/// Where a module declares a binding.
#[derive(Clone)]
pub struct Place {
    name: String,
    group: u32,
    binding: u32,
}

#[derive(Clone)]
pub struct Resource {
    pub place: Place,
    pub reads: bool,
    pub writes: bool,
    /// The scalars that its type is made of.
    scalars: Vec<DType>,
    /// The type's size, with one element of an array whose length is open.
    bytes: usize,
    /// The start and the stride of that array.
    open: Option<(usize, usize)>,
}

impl Place {
    pub fn of(global: &GlobalVariable) -> Option<Self> {
        let naga::ResourceBinding { group, binding } = global.binding?;
        Some(Self { name: global.name.clone().unwrap_or_default(), group, binding })
    }

    pub fn is(&self, slot: Slot) -> bool {
        match slot {
            Slot::Name(name) => name == self.name,
            Slot::At { group, binding } => (group, binding) == (self.group, self.binding),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` (group {}, binding {})", self.name, self.group, self.binding)
    }
}

impl Resource {
    pub fn new(module: &naga::Module, global: &GlobalVariable, usage: GlobalUse) -> Self {
        let inner = &module.types[global.ty].inner;
        let (start, last) = match inner {
            TypeInner::Struct { members, .. } => {
                members.last().map_or((0, inner), |last| (last.offset, &module.types[last.ty].inner))
            }
            _ => (0, inner),
        };
        Self {
            place: Place::of(global).expect("a valid buffer has a binding"),
            reads: usage.intersects(GlobalUse::READ | GlobalUse::ATOMIC),
            writes: usage.intersects(GlobalUse::WRITE | GlobalUse::ATOMIC),
            scalars: scalars(module, global.ty),
            bytes: inner.size(module.to_ctx()) as usize,
            open: match *last {
                TypeInner::Array { size: ArraySize::Dynamic, stride, .. } => Some((start as usize, stride as usize)),
                _ => None,
            },
        }
    }

    /// WGSL has no type narrower than 32 bits but f16, so the others come packed in integers. A struct of several
    /// types takes any of those, or its bytes.
    pub fn check_type(&self, dtype: DType) -> Result<(), String> {
        let packs = dtype.bytes() < 4 && self.scalars.iter().any(|own| matches!(own, DType::U32 | DType::I32));
        if self.scalars.contains(&dtype) || packs || dtype == DType::U8 && self.scalars.len() > 1 {
            return Ok(());
        }
        Err(self.mismatch(dtype))
    }

    /// Rust infers `f64` and `i32` for bare literals, whose bytes would pass for other numbers. The fields of a struct
    /// cannot be seen, so its size must be exact.
    pub fn check_value(&self, type_name: &str, bytes: usize) -> Result<(), String> {
        let element = type_name.trim_start_matches('[').split(';').next().unwrap_or_default();
        let holds = |types: &[DType]| self.scalars.iter().any(|own| types.contains(own));
        let fits = match element.rsplit("::").next().unwrap_or_default() {
            "u8" => true,
            "f32" => holds(&[DType::F32]),
            "f16" => holds(&[DType::F16, DType::U32]),
            "u32" | "i32" | "u16" | "i16" | "i8" | "bf16" | "bool" => holds(&[DType::U32, DType::I32]),
            "f64" | "u64" | "i64" | "u128" | "i128" | "usize" | "isize" => false,
            _ => self.open.is_some() || [self.bytes, self.bytes.next_multiple_of(16)].contains(&bytes),
        };
        if fits { Ok(()) } else { Err(self.mismatch(format_args!("{type_name}, of {bytes} bytes"))) }
    }

    fn mismatch(&self, given: impl fmt::Display) -> String {
        let own: Vec<_> = self.scalars.iter().map(DType::to_string).collect();
        format!("{} holds {}, and was given {given}", self.place, own.join(" and "))
    }

    pub fn check_size(&self, bytes: usize) -> Result<(), String> {
        let expected = match self.open {
            // Hosts commonly pad a uniform to 16 bytes.
            None if (self.bytes..=self.bytes.next_multiple_of(16)).contains(&bytes) => return Ok(()),
            None => format!("{} bytes", self.bytes),
            Some((start, stride)) if bytes == self.bytes || bytes > start && (bytes - start).is_multiple_of(stride) => {
                return Ok(());
            }
            Some((0, stride)) => format!("one or more elements of {stride} bytes"),
            Some((start, stride)) => format!("{start} bytes and one or more elements of {stride}"),
        };
        Err(format!("{} takes {expected}, and was given {bytes} bytes", self.place))
    }
}

/// The distinct types that `root` is made of, other than arrays and structs.
fn leaves(module: &naga::Module, root: Handle<Type>) -> Vec<&TypeInner> {
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    let mut next = vec![root];
    while let Some(handle) = next.pop() {
        match &module.types[handle].inner {
            _ if !seen.insert(handle) => {}
            TypeInner::Array { base, .. } => next.push(*base),
            TypeInner::Struct { members, .. } => next.extend(members.iter().rev().map(|member| member.ty)),
            leaf => found.push(leaf),
        }
    }
    found
}

pub fn has_atomics(module: &naga::Module, root: Handle<Type>) -> bool {
    leaves(module, root).iter().any(|leaf| matches!(leaf, TypeInner::Atomic(_)))
}

/// Validation admits only these four to a buffer.
fn scalars(module: &naga::Module, root: Handle<Type>) -> Vec<DType> {
    let leaves = leaves(module, root);
    let holds = |scalar| leaves.iter().any(|leaf| leaf.scalar() == Some(scalar) || **leaf == TypeInner::Atomic(scalar));
    let all =
        [(Scalar::F32, DType::F32), (Scalar::F16, DType::F16), (Scalar::I32, DType::I32), (Scalar::U32, DType::U32)];
    all.into_iter().filter(|&(scalar, _)| holds(scalar)).map(|(_, dtype)| dtype).collect()
}
