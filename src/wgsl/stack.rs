//! Room for naga, which recurses once for each operator of an expression and each branch of an `if`.

use crate::{Error, Result};

/// The most operators on the way from an expression's root to one of its leaves.
const MAX_DEPTH: usize = 16_384;
/// More than the frames that one level takes in a build without optimisation.
const LEVEL_BYTES: usize = 64 << 10;

/// Runs `job` on a thread whose stack fits `source`, whatever the caller's own.
pub fn with_room<T: Send>(source: &str, job: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    Error::within("wgsl", depth(source), MAX_DEPTH, "operators in a chain")?;
    // Only the pages that are touched take memory.
    let bytes = (256 + source.bytes().filter(u8::is_ascii_punctuation).count().min(MAX_DEPTH)) * LEVEL_BYTES;
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("vulkern-wgsl".into()).stack_size(bytes).spawn_scoped(scope, job);
        let thread = thread.map_err(|_| Error::OutOfHostMemory { op: "wgsl", requested: bytes })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// A bound on the depth of the deepest expression.
fn depth(source: &str) -> usize {
    /// What stands between a pair of brackets.
    #[derive(Default)]
    struct Level {
        operators: usize,
        deepest_inside: usize,
        deepest_item: usize,
    }
    let close = |level: Level| level.deepest_item.max(level.operators + level.deepest_inside);
    let mut outer = Vec::new();
    let mut level = Level::default();
    for byte in source.lines().flat_map(|line| line.split("//").next().unwrap_or_default().bytes()) {
        match byte {
            b'(' | b'[' => outer.push(std::mem::take(&mut level)),
            b')' | b']' => {
                let inside = close(std::mem::replace(&mut level, outer.pop().unwrap_or_default()));
                level.deepest_inside = level.deepest_inside.max(inside + 1);
            }
            b',' | b';' => level = Level { deepest_item: close(level), ..Level::default() },
            b'+' | b'-' | b'*' | b'/' | b'%' | b'&' | b'|' | b'^' => level.operators += 1,
            _ => {}
        }
    }
    outer.into_iter().chain([level]).map(close).max().unwrap_or(0)
}
