//! Drops the steps whose results nothing reads.

use rustc_hash::FxHashSet;

use super::{Context, Rule, key};
use crate::Result;
use crate::runtime::launch::Step;

pub const RULE: Rule = Rule { order: 10, apply };

fn apply(mut steps: Vec<Step>, context: &Context) -> Result<Vec<Step>> {
    let mut needed = FxHashSet::default();
    steps.reverse();
    steps.retain(|step| {
        let mut writes = false;
        let mut is_seen = false;
        step.each_effect(|region, effect| {
            let memory = key(&region.memory);
            writes |= effect.writes();
            is_seen |= effect.writes() && (!context.is_private(memory) || needed.contains(&memory));
        });
        // A launch that writes nothing is there for its faults.
        let stays = is_seen || !writes;
        if stays {
            step.each_effect(|region, _| needed.extend([key(&region.memory)]));
        }
        if let (Step::Launch(launch), true) = (step, stays) {
            let buffers = launch.items.iter().flat_map(|passed| passed.item.buffers.iter().flatten());
            needed.extend(buffers.filter_map(|bound| bound.shadow.as_ref()).map(|shadow| key(&shadow.memory)));
        }
        stays
    });
    steps.reverse();
    Ok(steps)
}
