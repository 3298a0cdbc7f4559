//! The element types of buffers, and how each is spelled in GLSL and in Rust.

use serde::Deserialize;

/// `b8`, `b16` and `b32` stand for any type of that width, for kernels that only move data.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Element {
    F32,
    F16,
    Bf16,
    I32,
    U32,
    U8,
    Bool,
    B8,
    B16,
    B32,
}

impl Element {
    pub fn parse(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn bytes(self) -> u32 {
        match self {
            Self::F32 | Self::I32 | Self::U32 | Self::B32 => 4,
            Self::F16 | Self::Bf16 | Self::B16 => 2,
            Self::U8 | Self::Bool | Self::B8 => 1,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::Bf16)
    }

    pub fn is_bits(self) -> bool {
        matches!(self, Self::B8 | Self::B16 | Self::B32)
    }

    /// The GLSL types that one and four loaded elements have.
    pub fn values(self) -> (&'static str, &'static str) {
        match self {
            Self::F32 | Self::F16 | Self::Bf16 => ("float", "vec4"),
            Self::I32 => ("int", "ivec4"),
            _ => ("uint", "uvec4"),
        }
    }

    /// The suffix of its `decode_`, `encode_`, `unpack_` and `pack_` functions in elements.glsl.
    pub fn codec(self) -> String {
        match self {
            Self::U32 | Self::U8 => format!("b{}", self.bytes() * 8),
            _ => self.name(),
        }
    }

    /// The bits of a float's significand.
    pub fn precision(self) -> Option<u32> {
        match self {
            Self::F32 => Some(24),
            Self::F16 => Some(11),
            Self::Bf16 => Some(8),
            _ => None,
        }
    }

    pub fn matrix_component(self) -> Option<&'static str> {
        match self {
            Self::F32 => Some("float"),
            Self::F16 => Some("float16_t"),
            Self::Bf16 => Some("bfloat16_t"),
            _ => None,
        }
    }
}
