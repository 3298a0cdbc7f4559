//! Faults follow the data: one belongs to the results that depend on it.
//!
//! A dispatch that can fault gets a slot of its own ([`slots`]). While any slot is unread, the commands' reads and
//! writes are noted as a [`Flow`]. Once the work has finished, the [`Ledger`] reads the slots, and only if one is raised
//! does it run through the flows to mark what is spoilt.

mod flow;
mod ledger;
mod raised;
mod replays;
mod report;
mod slots;

pub use ledger::{Ledger, Watch};
pub use raised::Verdict;
pub use replays::Replays;
pub use slots::{TURNS, runtime_dispatch};
