//! Faults that kernels have raised, and whether a caller has been told of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::runtime::memory::Region;
use crate::{Error, Result};

/// A fault that a kernel has raised.
pub struct Raised {
    pub(super) error: Error,
    /// Whether a caller has had it as an `Err`. A thread's faults share this until then.
    pub(super) reported: Arc<AtomicBool>,
}

impl Raised {
    pub fn is_reported(&self) -> bool {
        self.reported.load(Relaxed)
    }

    pub fn report(&self) -> Error {
        self.reported.store(true, Relaxed);
        self.error.clone()
    }
}

/// The faults that some bytes depend on.
#[derive(Default)]
#[must_use]
pub struct Verdict {
    /// It has made them wrong, so every read gives it.
    pub(super) spoilt: Option<Arc<Raised>>,
    /// It has only cost them an update, so one read gives it.
    pub(super) missed: Option<Arc<Raised>>,
}

impl Verdict {
    pub fn or(self, other: Self) -> Self {
        Self { spoilt: self.spoilt.or(other.spoilt), missed: self.missed.or(other.missed) }
    }

    /// The error for a caller.
    pub fn report(self) -> Result<()> {
        let errors = [self.spoilt, self.missed].map(|raised| Some(raised?.report()));
        errors.into_iter().flatten().next().map_or(Ok(()), Err)
    }

    /// The error for a place from which no caller gets it, so that it is still to be reported.
    pub fn peek(self) -> Result<()> {
        self.spoilt.or(self.missed).map_or(Ok(()), |raised| Err(raised.error.clone()))
    }
}

/// What some bytes depend on, as far as is known before the work so far has finished.
#[derive(Default)]
pub struct Sources {
    pub unread_slots: Vec<Region>,
    pub known: Option<Arc<Raised>>,
}

impl Sources {
    pub fn is_empty(&self) -> bool {
        self.known.is_none() && self.unread_slots.is_empty()
    }

    /// The known fault, if a caller has had it already.
    pub fn reported(&self) -> Option<Error> {
        self.known.as_ref().filter(|raised| raised.is_reported()).map(|raised| raised.error.clone())
    }
}
