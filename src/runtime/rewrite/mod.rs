//! Shortens the steps of a capture, without changing what anyone can read.
//!
//! Each file of `rules/` is one rewrite, with a constant `RULE`. build.rs lists them.

mod elementwise;
mod program;

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::runtime::launch::Step;
use crate::runtime::launch::capture::Made;
use crate::runtime::memory::Memory;
use crate::{DeviceInfo, Result};

include!(concat!(env!("OUT_DIR"), "/rewrites.rs"));

pub struct Rule {
    /// Rules run in the order of this number.
    order: u32,
    /// It takes time linear in the steps.
    apply: fn(Vec<Step>, &Context) -> Result<Vec<Step>>,
}

/// What the rules know besides the steps.
pub struct Context<'a> {
    info: &'a DeviceInfo,
    fuses: bool,
    private: FxHashSet<usize>,
}

impl<'a> Context<'a> {
    pub fn new(made: &[Made], info: &'a DeviceInfo, fuses: bool) -> Self {
        Self {
            info,
            fuses,
            private: made.iter().filter(|made| !made.is_held()).map(|made| key(&made.memory)).collect(),
        }
    }

    /// Whether only the steps can read it: the capture has made it, and no tensor refers to it.
    pub fn is_private(&self, memory: usize) -> bool {
        self.private.contains(&memory)
    }
}

pub fn key(memory: &Arc<Memory>) -> usize {
    Arc::as_ptr(memory).addr()
}

pub fn rewrite(steps: Vec<Step>, context: &Context) -> Result<Vec<Step>> {
    let mut rules = RULES;
    rules.sort_by_key(|rule| rule.order);
    rules.iter().try_fold(steps, |steps, rule| (rule.apply)(steps, context))
}
