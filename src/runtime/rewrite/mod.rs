//! Shortens the steps of a capture, without changing what anyone can read.
//!
//! Each file of `rules/` is one rewrite, with a constant `RULE`. build.rs lists them.

mod elementwise;
mod hosts;
mod order;
mod program;

use std::sync::{Arc, LazyLock};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::kernel::contract::{Kernel, Variant};
use crate::kernel::registry::ALL;
use crate::runtime::launch::capture::Made;
use crate::runtime::launch::{Launch, Step};
use crate::runtime::memory::Memory;
use crate::tuning::Tuning;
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
    tuning: &'a Tuning,
    fuses: bool,
    private: FxHashSet<usize>,
}

impl<'a> Context<'a> {
    pub fn new(made: &[Made], info: &'a DeviceInfo, tuning: &'a Tuning, fuses: bool) -> Self {
        Self {
            info,
            tuning,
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

/// The kernel that the build has derived from a launch's under this suffix, and its variant of the same tier and types.
fn twin(launch: &Launch, suffix: &str) -> Option<(&'static Kernel, &'static Variant)> {
    static TWINS: LazyLock<FxHashMap<(&str, &str), &Kernel>> =
        LazyLock::new(|| ALL.iter().filter_map(|&kernel| Some((kernel.name.rsplit_once('_')?, kernel))).collect());
    // A user's kernel may have any name.
    let kernel = *TWINS.get(&(launch.kernel.name, suffix)).filter(|_| launch.kernel.trusted)?;
    let is_alike = |variant: &&Variant| variant.tier == launch.variant.tier && variant.takes(&launch.types);
    Some((kernel, kernel.variants.iter().find(is_alike)?))
}

pub fn rewrite(steps: Vec<Step>, context: &Context) -> Result<Vec<Step>> {
    let mut rules = RULES;
    rules.sort_by_key(|rule| rule.order);
    rules.iter().try_fold(steps, |steps, rule| (rule.apply)(steps, context))
}
