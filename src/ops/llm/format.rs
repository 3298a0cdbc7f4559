//! The packed formats, and how their bytes lie in a file and on the device.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use super::codebooks;
use crate::kernels::Format;
use crate::{DType, Error, Result};

/// The values that a kernel decodes at a time.
pub const DECODED_AT_ONCE: usize = 16;

/// How a format lies on the device. Few blocks are a multiple of 16 bytes long, so each is cut into a body that is,
/// which kernels read 16 bytes at a time, and the rest. The formats that are read two bytes at a time are all body.
pub(crate) struct Cut {
    pub kernel: Format,
    /// Pieces in a block.
    pub block: usize,
    /// The bytes of a block, and those of them that are its body.
    pub bytes: usize,
    pub body: Range<usize>,
}

macro_rules! formats {
    ($($(#[$doc:meta])* $name:ident $kernel:ident $text:literal: $values:literal, $bytes:literal, $body:expr;)*) => {
        /// How a [`QuantTensor`](crate::QuantTensor) stores its values. The `Q`, `IQ` and `MX` formats are ggml's blocks.
        ///
        /// It prints and parses as ggml's name, such as `q4_k`.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[allow(non_camel_case_types)]
        pub enum QuantFormat {
            $($(#[$doc])* $name,)*
        }

        impl QuantFormat {
            /// Every format.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            fn name(self) -> &'static str {
                match self { $(Self::$name => $text,)* }
            }

            pub(crate) fn cut(self) -> Cut {
                match self {
                    $(Self::$name => Cut { kernel: Format::$kernel, block: $values / DECODED_AT_ONCE, bytes: $bytes, body: $body },)*
                }
            }
        }
    };
}

formats! {
    /// Plain `f32`.
    F32 F32 "f32": 16, 64, 0..64;
    /// Plain `f16`.
    F16 F16 "f16": 16, 32, 0..32;
    /// Plain `bf16`.
    Bf16 Bf16 "bf16": 16, 32, 0..32;
    /// Signed bytes with one scale a row. As bytes, a row is its `f32` scale and then its values.
    Int8 Int8 "int8": 16, 20, 4..20;
    /// 4.5 bits a value, in blocks of 32.
    Q4_0 Q40 "q4_0": 32, 18, 2..18;
    /// 5 bits a value, in blocks of 32 with an offset.
    Q4_1 Q41 "q4_1": 32, 20, 4..20;
    /// 5.5 bits a value, in blocks of 32.
    Q5_0 Q50 "q5_0": 32, 22, 6..22;
    /// 6 bits a value, in blocks of 32 with an offset.
    Q5_1 Q51 "q5_1": 32, 24, 8..24;
    /// 8.5 bits a value, in blocks of 32.
    Q8_0 Q80 "q8_0": 32, 34, 2..34;
    /// As `Q8_0`, with each block's sum. It serves activations.
    Q8_1 Q81 "q8_1": 32, 36, 4..36;
    /// 2.625 bits a value, in blocks of 256.
    Q2_K Q2K "q2_k": 256, 84, 0..80;
    /// 3.4375 bits a value, in blocks of 256.
    Q3_K Q3K "q3_k": 256, 110, 0..96;
    /// 4.5 bits a value, in blocks of 256.
    Q4_K Q4K "q4_k": 256, 144, 0..144;
    /// 5.5 bits a value, in blocks of 256.
    Q5_K Q5K "q5_k": 256, 176, 0..176;
    /// 6.5625 bits a value, in blocks of 256.
    Q6_K Q6K "q6_k": 256, 210, 0..208;
    /// 1.5625 bits a value, in blocks of 256 with a codebook.
    IQ1_S Iq1S "iq1_s": 256, 50, 0..50;
    /// 1.75 bits a value, in blocks of 256 with a codebook.
    IQ1_M Iq1M "iq1_m": 256, 56, 0..56;
    /// 2.0625 bits a value, in blocks of 256 with a codebook.
    IQ2_XXS Iq2Xxs "iq2_xxs": 256, 66, 0..66;
    /// 2.3125 bits a value, in blocks of 256 with a codebook.
    IQ2_XS Iq2Xs "iq2_xs": 256, 74, 0..74;
    /// 2.5625 bits a value, in blocks of 256 with a codebook.
    IQ2_S Iq2S "iq2_s": 256, 82, 0..82;
    /// 3.0625 bits a value, in blocks of 256 with a codebook.
    IQ3_XXS Iq3Xxs "iq3_xxs": 256, 98, 0..98;
    /// 3.4375 bits a value, in blocks of 256 with a codebook.
    IQ3_S Iq3S "iq3_s": 256, 110, 0..110;
    /// 4.5 bits a value, in blocks of 32 with uneven levels.
    IQ4_NL Iq4Nl "iq4_nl": 32, 18, 2..18;
    /// 4.25 bits a value, in blocks of 256 with uneven levels.
    IQ4_XS Iq4Xs "iq4_xs": 256, 136, 8..136;
    /// 4.25 bits a value, in blocks of 32 four-bit floats with a power of two. On the device it takes 4.5.
    MXFP4 Mxfp4 "mxfp4": 32, 17, 1..17;
}

/// Twice the values of E2M1 (OCP Microscaling Formats 1.0), for two codes at once as in [`codebooks::IQ4`].
static E2M1: [u32; 256] = {
    const LEVELS: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];
    let (mut table, mut codes) = ([0; 256], 0);
    while codes < 256 {
        table[codes] = LEVELS[codes % 16] as u8 as u32 | ((LEVELS[codes / 16] as u8 as u32) << 16);
        codes += 1;
    }
    table
};

impl Cut {
    /// The 16-bit words of a block's body and of its rest. The rest of `Int8` is one for the whole row.
    pub fn words(&self) -> (usize, usize) {
        (self.body.len() / 2, (self.bytes - self.body.len()).div_ceil(2))
    }

    /// The words of both parts in a row of `width` values. A format without blocks pads its rows to whole pieces.
    pub fn row_words(&self, width: usize) -> (usize, usize) {
        let blocks = width.div_ceil(DECODED_AT_ONCE * self.block);
        let (body, rest) = self.words();
        (blocks.saturating_mul(body), if self.block == 1 { rest } else { blocks * rest })
    }

    /// A file has a row as runs of this many bytes, each with this body.
    pub fn run(&self, width: usize) -> (usize, Range<usize>) {
        let end = self.body.start.saturating_add(width.saturating_mul(self.body.len() / DECODED_AT_ONCE));
        if self.block == 1 { (end, self.body.start..end) } else { (self.bytes, self.body.clone()) }
    }
}

impl QuantFormat {
    /// The values in a block. A row holds whole blocks.
    pub fn block_len(self) -> usize {
        match self.cut().block {
            1 => 1,
            pieces => pieces * DECODED_AT_ONCE,
        }
    }

    /// The bytes of a row of `width` values, or `None` unless that is whole blocks.
    pub fn row_bytes(self, width: usize) -> Option<usize> {
        let runs = if self.block_len() == 1 { 1 } else { width / self.block_len() };
        let bytes = runs.checked_mul(self.cut().run(width).0).filter(|&bytes| bytes < usize::MAX);
        bytes.filter(|_| width.is_multiple_of(self.block_len()))
    }

    /// Whether [`Tensor::quantize`](crate::Tensor::quantize) and a [`KvCache`](crate::KvCache) can write it.
    pub fn is_writable(self) -> bool {
        self.block_len() <= 32 && self != Self::MXFP4
    }

    pub(crate) fn expect_writable(self, op: &'static str) -> Result<()> {
        let names = || Self::names(|format| format.is_writable());
        if self.is_writable() { Ok(()) } else { Err(Error::argument(op, "format", names(), format_args!("{self}"))) }
    }

    /// The format that holds this float type as it is.
    pub(crate) fn plain(dtype: DType) -> Self {
        match dtype {
            DType::F16 => Self::F16,
            DType::Bf16 => Self::Bf16,
            _ => Self::F32,
        }
    }

    pub(crate) fn is_plain(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::Bf16)
    }

    pub(super) fn codebook(self) -> &'static [u32] {
        match self {
            Self::IQ1_S | Self::IQ1_M => &codebooks::IQ1,
            Self::IQ2_XXS => &codebooks::IQ2_XXS,
            Self::IQ2_XS => &codebooks::IQ2_XS,
            Self::IQ2_S => &codebooks::IQ2_S,
            Self::IQ3_XXS => &codebooks::IQ3_XXS,
            Self::IQ3_S => &codebooks::IQ3_S,
            Self::IQ4_NL | Self::IQ4_XS => &codebooks::IQ4,
            Self::MXFP4 => &E2M1,
            _ => &[],
        }
    }

    fn names(wanted: impl Fn(&&Self) -> bool) -> String {
        format!("one of {}", Self::ALL.iter().filter(wanted).map(|format| format.name()).collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Display for QuantFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for QuantFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = Self::ALL.iter().find(|format| format.name().eq_ignore_ascii_case(name.trim()));
        known.copied().ok_or_else(|| Error::argument("QuantFormat", "name", Self::names(|_| true), name))
    }
}
