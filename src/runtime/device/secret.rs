//! The memory of secrets: outside the pool, never a tensor's, and wiped when it is released.

use std::ops::Range;
use std::sync::Arc;

use super::binding::Binding;
use super::handle::Device;
use super::storage::{STAGING_BYTES, Storage};
use crate::runtime::command::Command;
use crate::runtime::launch::capture;
use crate::runtime::lower::audit;
use crate::runtime::memory::cores::{read_slices, write_slices};
use crate::runtime::memory::{Memory, Region};
use crate::vulkan::Usage;
use crate::{DType, Error, Result};

/// Rows of words in secret memory, or a view of some. A launcher takes nothing else for a `secret` buffer.
#[derive(Clone)]
pub struct SecretRows {
    storage: Arc<Storage>,
    offset: usize,
    count: usize,
    words: usize,
    stride: usize,
}

impl SecretRows {
    /// Rows that a kernel must fill.
    pub fn uninit(op: &'static str, device: &Device, count: usize, words: usize) -> Result<Self> {
        Error::within(op, count.max(1) as u128 * words.max(1) as u128, i32::MAX as u32, "words in a secret")?;
        let storage = Storage::with_secrecy(op, device, DType::U32, count * words, true)?;
        Ok(Self { storage, offset: 0, count, words, stride: words })
    }

    /// Rows with these bytes, which are exactly enough. It waits for the device.
    pub fn import(op: &'static str, device: &Device, bytes: &[u8], count: usize, words: usize) -> Result<Self> {
        let rows = Self::uninit(op, device, count, words)?;
        rows.write(op, bytes).map(|()| rows)
    }

    /// Overwrites whole rows with `bytes`, which are exactly enough. It waits for the device.
    pub fn write(&self, op: &'static str, bytes: &[u8]) -> Result<()> {
        self.transfer(op, bytes.len(), |staging, piece, to| {
            let block = staging.memory.block(op)?.into_owned();
            write_slices(&bytes[piece], |at, slice| block.write(at as u64, slice))?;
            let words = to.bytes.start as usize / 4..to.bytes.end as usize / 4;
            let settle = self.storage.shadow.as_ref().map(|shadow| audit::settle(shadow, words));
            self.run(op, std::iter::once(Command::Copy { name: "upload", from: staging, to }).chain(settle))
        })
    }

    /// Fills `out`, which is exactly large enough, from whole rows. It waits, and reports their faults.
    pub fn read(&self, op: &'static str, out: &mut [u8]) -> Result<()> {
        self.transfer(op, out.len(), |staging, piece, from| {
            self.run(op, [Command::Copy { name: "download", from, to: staging.clone() }])?;
            self.device().verdict_on(&staging)?.report()?;
            let block = staging.memory.block(op)?;
            read_slices(&mut out[piece], |at, slice| {
                block.read(at as u64, slice);
                Ok(())
            })
        })
    }

    /// Calls `copy` for each piece, with a staging buffer that is wiped afterwards, whatever happens.
    fn transfer(
        &self,
        op: &'static str,
        len: usize,
        mut copy: impl FnMut(Region, Range<usize>, Region) -> Result<()>,
    ) -> Result<()> {
        assert!(self.binding().contiguous && len == 4 * self.count * self.words);
        capture::refuse(op, "moving a secret would have to wait, which a capture cannot")?;
        let staged = len.min(STAGING_BYTES);
        let start = 4 * self.offset;
        let staging = self.device().allocate_apart(staged as u64, Usage::Staging)?;
        let copied = (0..len).step_by(STAGING_BYTES).try_for_each(|at| {
            let end = len.min(at + STAGING_BYTES);
            copy(
                Region::new(&Memory::of(staging.clone(), staged as u64), 0..end - at),
                at..end,
                Region::new(&self.storage.memory, start + at..start + end),
            )
        });
        if copied.is_err() {
            self.device().drain();
        }
        const ZEROS: &[u8] = &[0; 4096];
        (0..staged)
            .step_by(ZEROS.len())
            .for_each(|at| staging.write(at as u64, &ZEROS[..ZEROS.len().min(staged - at)]));
        copied
    }

    fn run(&self, op: &'static str, commands: impl IntoIterator<Item = Command>) -> Result<()> {
        self.device().enqueue(op, commands)?;
        self.device().wait(self.device().flush()?)
    }

    /// The device that holds them.
    pub fn device(&self) -> &Device {
        self.storage.device()
    }

    /// The number of rows.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The length of a row.
    pub fn words(&self) -> usize {
        self.words
    }

    /// The words from one row to the next.
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// A view of some rows.
    pub fn rows(&self, rows: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.count);
        Self { offset: self.offset + rows.start * self.stride, count: rows.len(), ..self.clone() }
    }

    /// A view of `words` words of each row.
    pub fn columns(&self, start: usize, words: usize) -> Self {
        assert!(start + words <= self.words);
        Self { offset: self.offset + start, words, ..self.clone() }
    }

    /// A view with `count` rows: these, or the only one repeated.
    pub fn repeated(&self, count: usize) -> Self {
        assert!(self.count == count || self.count == 1);
        Self { count, stride: if self.count == count { self.stride } else { 0 }, ..self.clone() }
    }

    /// The rows as a launch sees them.
    pub fn binding(&self) -> Binding<'_> {
        let Self { offset, count, words, stride, .. } = *self;
        let span = if count * words == 0 { 0 } else { (count - 1) * stride + words };
        Binding { storage: &self.storage, offset, span, volume: span, contiguous: count <= 1 || stride == words }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::memory::Block;
    use crate::{DeviceOptions, Mode};

    const KEY: [u8; 5000] = [0xa5; 5000];

    fn devices() -> [Device; 2] {
        [Mode::Audit, Mode::Fast].map(|mode| Device::with_options(DeviceOptions::default().mode(mode)).unwrap())
    }

    /// A secret, and a hold on its buffer that keeps it readable after the release.
    fn watched(device: &Device) -> Result<(SecretRows, Arc<Block>)> {
        let secret = SecretRows::import("test", device, &KEY, 10, 125)?;
        let block = secret.storage.memory.block("test")?.into_owned();
        Ok((secret, block))
    }

    fn contents(device: &Device, block: &Arc<Block>) -> Result<Vec<u8>> {
        let staging = device.allocate(block.bytes, Usage::Staging)?;
        let [from, to] = [block, &staging].map(|own| Region::whole(&Memory::of(own.clone(), block.bytes)));
        device.enqueue("test", [Command::Copy { name: "download", from, to }])?;
        device.synchronize()?;
        let mut bytes = vec![1; block.bytes as usize];
        staging.read(0, &mut bytes);
        Ok(bytes)
    }

    #[test]
    fn a_released_secret_reads_as_zero() -> Result<()> {
        for device in &devices() {
            let (secret, block) = watched(device)?;
            let view = secret.rows(2..3);
            drop(secret);
            assert_eq!(contents(device, &block)?[..KEY.len()], KEY, "a view keeps it");
            let submissions = device.statistics().submissions;
            drop(view);
            assert!(device.statistics().submissions > submissions, "the wipe waits for no later op");
            assert_eq!(contents(device, &block)?, vec![0; block.bytes as usize]);
        }
        Ok(())
    }

    #[test]
    fn a_secret_released_in_a_capture_is_wiped_without_a_replay() -> Result<()> {
        for device in &devices() {
            let (secret, block) = watched(device)?;
            device.capture(|| {
                drop(secret);
                Ok(())
            })?;
            assert_eq!(contents(device, &block)?, vec![0; block.bytes as usize]);
        }
        Ok(())
    }

    #[test]
    fn staging_reads_as_zero_after_a_transfer_even_a_failed_one() -> Result<()> {
        let [device, _] = &devices();
        for outcome in [Ok(()), Err(Error::DeviceLost)] {
            let mut kept = None;
            let mut bytes = KEY;
            let result = watched(device)?.0.transfer("test", KEY.len(), |staging, _, _| {
                kept.insert(staging.memory.block("test")?.into_owned()).write(0, &KEY);
                outcome.clone()
            });
            kept.unwrap().read(0, &mut bytes);
            assert_eq!((result.is_ok(), bytes), (outcome.is_ok(), [0; KEY.len()]));
        }
        Ok(())
    }

    #[test]
    fn a_secret_neither_takes_a_cached_block_nor_leaves_one() -> Result<()> {
        let [_, device] = &devices();
        let cached = device.allocate(KEY.len() as u64, Usage::Device)?.address;
        let before = device.statistics().reserved_bytes;
        let (secret, block) = watched(device)?;
        assert_ne!(block.address, cached);
        assert_eq!(device.statistics().reserved_bytes, before + block.bytes);
        drop((block, secret));
        device.stream().finish()?;
        assert_eq!((device.statistics().live_bytes, device.statistics().reserved_bytes), (0, before));
        Ok(())
    }
}
