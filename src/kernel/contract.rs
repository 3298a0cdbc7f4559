//! The types that a generated registry is made of.
#![allow(missing_docs)] // Public only for generated code.

use super::DType;
use crate::vulkan::{DeviceInfo, Tier};

pub struct Kernel {
    pub name: &'static str,
    pub doc: &'static str,
    /// Whether `Fast` mode may run the plain artifact. A user's kernel runs checked unless a launch vouches for it.
    pub trusted: bool,
    /// Whether the arguments go to an argument buffer and not to push constants.
    pub spills: bool,
    /// A name for each word of the parameters. A launch's values are these, then the constants.
    pub params: &'static [&'static str],
    pub constants: &'static [&'static str],
    /// The type of each of those values, as a schema has it.
    pub value_types: &'static [&'static str],
    /// The cases of the enums among those types.
    pub enums: &'static [(&'static str, &'static [&'static str])],
    /// The constants that no launch chooses.
    pub fixed: &'static [(&'static str, u32)],
    pub type_names: &'static [&'static str],
    /// Whether a dispatch takes many sets of arguments.
    pub list: bool,
    pub workgroup: Expr,
    pub groups: Expr,
    /// Multiply-adds, where they outweigh the bytes moved.
    pub work: Expr,
    pub buffers: &'static [BufferContract],
    /// The fastest tier first.
    pub variants: &'static [Variant],
    /// Those of the schemas' faults that it can raise, in the order of their codes.
    pub faults: &'static [DeclaredFault],
}

/// The parts of an `Error::Argument`, with places for the value and the size that the kernel reports.
pub struct DeclaredFault {
    pub argument: &'static str,
    pub expected: &'static str,
    pub got: &'static str,
}

/// An integer expression over a launch's values.
pub struct Expr {
    pub text: &'static str,
    /// `None` on overflow or division by zero.
    pub eval: fn(&[u64]) -> Option<u64>,
}

pub struct BufferContract {
    pub name: &'static str,
    pub typing: Typing,
    pub access: Access,
    pub extent: Extent,
    pub write: Option<WriteContract>,
    /// Whether a dispatch may write this memory, under this name or another.
    pub contested: bool,
    /// In elements.
    pub align: Expr,
    pub optional: bool,
    pub secret: bool,
}

pub enum Typing {
    Fixed(DType),
    Variable(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Update,
    Scratch,
}

pub enum Extent {
    Dense(Expr),
    /// A size and a stride for each axis.
    Strided(&'static [(Expr, Expr)]),
}

pub struct WriteContract {
    pub owner: Owner,
    pub covers_all: bool,
    /// A bit for each buffer that this one may overlap.
    pub aliases: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Invocation,
    Workgroup,
    Shared,
}

pub struct Variant {
    pub tier: Tier,
    pub types: &'static [Elements],
    pub bfloat16: bool,
    /// Whether the parameters allow accesses of four elements.
    pub wide: Expr,
    /// A bit for each buffer that must then be aligned.
    pub wide_buffers: u32,
    pub shared: Expr,
    pub requires: &'static [Expr],
    pub plain: Artifact,
    pub checked: Artifact,
}

/// The element types that a variant takes for one type variable.
#[derive(Debug)]
pub enum Elements {
    Of(DType),
    Bytes(usize),
}

pub struct Artifact {
    pub spirv: &'static [u8],
    pub sha256: &'static str,
}

impl Variant {
    pub fn runs_on(&self, device: &DeviceInfo) -> bool {
        device.has(self.tier) && (!self.bfloat16 || device.has(Tier::Bfloat16))
    }

    pub fn takes(&self, types: &[DType]) -> bool {
        self.types.iter().zip(types).all(|(elements, dtype)| match elements {
            Elements::Of(own) => own == dtype,
            Elements::Bytes(bytes) => *bytes == dtype.bytes(),
        })
    }
}

impl Kernel {
    /// A fixed constant of the schema, for the host's own constants.
    pub const fn constant(&self, name: &str) -> u32 {
        let mut rest = self.fixed;
        while let [(own, value), later @ ..] = rest {
            if own.as_bytes().eq_ignore_ascii_case(name.as_bytes()) {
                return *value;
            }
            rest = later;
        }
        panic!("the schema has no such constant")
    }

    /// The variants that `device` can run for these element types, the fastest first.
    pub fn variants_for<'a>(
        &self,
        device: &'a DeviceInfo,
        types: &'a [DType],
    ) -> impl Iterator<Item = &'static Variant> + 'a {
        self.variants.iter().filter(|variant| variant.takes(types) && variant.runs_on(device))
    }
}
