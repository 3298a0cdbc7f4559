//! What an op asks of the device, before a pipeline or an address is chosen for it.
//!
//! A launch meets its [`contract`] as it is made, so that an op's error comes from its own call even in a [`capture`].

pub mod capture;
mod contract;
mod step;

pub use contract::{Site, View};
pub use step::{Launch, Passed, Step};
