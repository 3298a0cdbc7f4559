//! Puts off small launches whose results are read much later, such as the last pass of each bias's gradient, and runs them
//! together as one list.

use super::order::{Footprint, first_dependents};
use super::{Context, Rule, twin};
use crate::Result;
use crate::runtime::command::{Role, WORK_PER_BYTE};
use crate::runtime::launch::{Launch, Step};

pub const RULE: Rule = Rule { order: 20, apply };

/// A launch that is put off keeps its inputs alive.
const MOST_BYTES: u64 = 2 << 20;
/// A result that is needed sooner would end the wait of all the others.
const LEAST_DELAY: usize = 4;

fn apply(steps: Vec<Step>, context: &Context) -> Result<Vec<Step>> {
    if !context.fuses {
        return Ok(steps);
    }
    let dependents = first_dependents(&steps.iter().map(Footprint::of).collect::<Vec<_>>());
    let mut done = Vec::with_capacity(steps.len());
    let mut waiting: Vec<Box<Launch>> = Vec::new();
    let mut deadline = usize::MAX;
    for (at, step) in steps.into_iter().enumerate() {
        if at == deadline {
            done.extend(waiting.drain(..).map(Step::Launch));
            deadline = usize::MAX;
        }
        match step {
            Step::Launch(launch) if dependents[at] >= at + LEAST_DELAY && is_small(&launch) => {
                let Some((kernel, variant)) = twin(&launch, "list") else {
                    done.push(Step::Launch(launch));
                    continue;
                };
                deadline = deadline.min(dependents[at]);
                match waiting.iter_mut().find(|list| list.op == launch.op && list.types == launch.types) {
                    Some(list) if std::ptr::eq(list.kernel, launch.kernel) || std::ptr::eq(list.kernel, kernel) => {
                        (list.kernel, list.variant) = (kernel, variant);
                        list.items.extend(launch.items);
                    }
                    _ => waiting.push(launch),
                }
            }
            step => done.push(step),
        }
    }
    done.extend(waiting.into_iter().map(Step::Launch));
    Ok(done)
}

fn is_small(launch: &Launch) -> bool {
    matches!(launch.role, Role::Ordinary) && launch.items.iter().all(|passed| passed.work <= MOST_BYTES * WORK_PER_BYTE)
}
