//! What a kernel writes to its slot, and the error that this means.

use crate::Error;
use crate::abi::{FIRST_DECLARED_FAULT, FaultCode};
use crate::error::{Fault, FaultKind};
use crate::kernel::contract::DeclaredFault;
use crate::runtime::pipelines::Pipelines;

/// As main.glsl writes it.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Report {
    /// The kind, and from bit 8 on the buffer. 0 is no fault.
    pub code: u32,
    value: u32,
    size: u32,
    tag: u32,
    workgroup: u32,
    lane: u32,
}

impl Report {
    /// `replay` counts from 1.
    pub fn error(self, pipelines: &Pipelines, replay: Option<u64>) -> Error {
        let Self { code, value, size, tag, workgroup, lane } = self;
        // Only a kernel that has written outside its buffers can leave a tag that nobody gave out.
        let Some((op, kernel)) = pipelines.tagged(tag) else { return Error::DeviceLost };
        let when = crate::error::in_replay(replay);
        let kind = match FaultCode::of(code & 0xff) {
            Some(FaultCode::Read) => FaultKind::ReadOutOfBounds,
            Some(FaultCode::Write) => FaultKind::WriteOutOfBounds,
            Some(FaultCode::Misaligned) => FaultKind::Misaligned,
            Some(FaultCode::SecondWriter) => FaultKind::SecondWriter,
            Some(FaultCode::LeftUnwritten) => FaultKind::LeftUnwritten,
            Some(FaultCode::UnwrittenRead) => FaultKind::UnwrittenRead,
            Some(FaultCode::Race) => FaultKind::Race,
            Some(FaultCode::OutsideView) => FaultKind::OutsideView,
            Some(FaultCode::SignedIndex) => {
                return Error::Index { op, index: (value as i32).into(), size: size as usize, replay };
            }
            Some(FaultCode::UnsignedIndex) => {
                return Error::Index { op, index: value.into(), size: size as usize, replay };
            }
            Some(FaultCode::LoopCap) => {
                let reason = "the input needs more than this driver's 65,535 loop trips an invocation; update lavapipe";
                return Error::Unsupported { op, reason: format!("{reason}{when}") };
            }
            None => {
                let declared = kernel
                    .and_then(|kernel| kernel.faults.get((code & 0xff).checked_sub(FIRST_DECLARED_FAULT)? as usize));
                let Some(&DeclaredFault { argument, expected, got }) = declared else {
                    return Error::Unsupported {
                        op,
                        reason: format!("its kernel raised the unknown fault {code}{when}"),
                    };
                };
                return Error::Argument {
                    op,
                    argument,
                    expected: self.filled_in(expected),
                    got: self.filled_in(got) + &when,
                };
            }
        };
        let is_found_later = matches!(kind, FaultKind::LeftUnwritten | FaultKind::OutsideView);
        let buffer = kernel.and_then(|kernel| kernel.buffers.get(code as usize >> 8));
        Error::Fault(Box::new(Fault {
            kind,
            op,
            kernel: kernel.map_or("wgsl", |kernel| kernel.name),
            buffer: buffer.map_or("?", |buffer| buffer.name),
            index: value as usize,
            len: size as usize,
            invocation: (!is_found_later).then_some((workgroup, lane)),
            replay,
        }))
    }

    fn filled_in(self, text: &str) -> String {
        text.replace("{u32}", &self.value.to_string())
            .replace("{i32}", &(self.value as i32).to_string())
            .replace("{f32}", &format!("{:?}", f32::from_bits(self.value)))
            .replace("{size}", &self.size.to_string())
    }
}
