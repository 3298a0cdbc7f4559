//! Host work on several cores, for copies that one core would make at a tenth of the bus's speed.

use std::sync::LazyLock;
use std::thread;

use parking_lot::Mutex;

use crate::Result;

/// More threads than this only queue for memory.
const MOST_THREADS: usize = 16;
/// The bytes that are worth a thread. It divides a piece of staging memory.
pub const SLICE: usize = 1 << 20;

/// Gives `write` each slice of `data`, with its offset.
pub fn write_slices(data: &[u8], write: impl Fn(usize, &[u8]) + Sync) -> Result<()> {
    on_cores(data.chunks(SLICE).enumerate(), |(index, slice)| {
        write(index * SLICE, slice);
        Ok(())
    })
}

/// Has `read` fill each slice of `out`, given its offset.
pub fn read_slices(out: &mut [u8], read: impl Fn(usize, &mut [u8]) -> Result<()> + Sync) -> Result<()> {
    on_cores(out.chunks_mut(SLICE).enumerate(), |(index, slice)| read(index * SLICE, slice))
}

/// Calls `each` with every piece, in any order. A single piece stays on the calling thread.
pub fn on_cores<T>(
    pieces: impl ExactSizeIterator<Item = T> + Send,
    each: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    on_cores_with(pieces, each, || Ok(()))
}

/// As [`on_cores`]. The calling thread also calls `between` after each piece of its own.
pub fn on_cores_with<T>(
    pieces: impl ExactSizeIterator<Item = T> + Send,
    each: impl Fn(T) -> Result<()> + Sync,
    mut between: impl FnMut() -> Result<()>,
) -> Result<()> {
    let count = pieces.len();
    let queue = Mutex::new(pieces);
    let taken = || std::iter::from_fn(|| queue.lock().next());
    let work = || taken().try_for_each(&each);
    let mut own_work = || taken().try_for_each(|piece| each(piece).and_then(|()| between()));
    if count <= 1 {
        return own_work();
    }
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    let threads = CORES.min(count).min(MOST_THREADS);
    thread::scope(|scope| {
        // If no thread can be had, this one does it all.
        let others: Vec<_> = (1..threads).flat_map(|_| thread::Builder::new().spawn_scoped(scope, work)).collect();
        let own = own_work();
        let joined =
            others.into_iter().map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        joined.fold(own, Result::and)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn every_piece_is_done_once_and_an_error_comes_back() {
        for count in [0, 1, 100] {
            let mut visits = vec![0; count];
            on_cores(visits.iter_mut(), |visits| {
                *visits += 1;
                Ok(())
            })
            .unwrap();
            assert_eq!(visits, vec![1; count]);
        }
        assert!(on_cores(0..100, |piece| if piece == 57 { Err(Error::DeviceLost) } else { Ok(()) }).is_err());
    }

    #[test]
    fn the_caller_acts_between_its_own_pieces() {
        let (caller, own, mut seen) = (thread::current().id(), Mutex::new(0), Vec::new());
        let each = |_| {
            match thread::current().id() == caller {
                true => *own.lock() += 1,
                false => while *own.lock() == 0 {},
            }
            Ok(())
        };
        let between = || {
            seen.push(*own.lock());
            Ok(())
        };
        on_cores_with(0..100, each, between).unwrap();
        assert!(!seen.is_empty() && seen.into_iter().eq(1..=*own.lock()));
    }
}
