//! Launches that change state together, and that leave it alone after a fault.

use super::binding::Binding;
use super::handle::Device;
use crate::runtime::command::{Command, Commands, Guard, Role};
use crate::runtime::launch::{Step, capture};
use crate::vulkan::Usage;
use crate::{Error, Result};

impl Device {
    /// Runs all the launches of `body` or, after an error, none: for state that several of them change.
    pub(crate) fn all_or_none(&self, op: &'static str, body: impl FnOnce() -> Result<()>) -> Result<()> {
        self.grouped(op, body, |_| {}).map(drop)
    }

    /// As [`Self::all_or_none`], for kernels whose only fault is a write that they refuse. That leaves their outputs
    /// right, so it is reported once.
    #[cfg(any(feature = "rl", feature = "llm"))]
    pub(crate) fn refusing(&self, op: &'static str, body: impl FnOnce() -> Result<()>) -> Result<()> {
        self.grouped(op, body, |steps| give_role(steps, Role::Refusing)).map(drop)
    }

    /// As [`Self::all_or_none`], for kernels that do nothing if the word `skip` is not zero. It is set beforehand, on
    /// the device, if anything that they read depends on a fault.
    ///
    /// With `insists`, the result is that fault if a caller has had it already, since no later read would give it.
    pub(crate) fn unless_faulty(
        &self,
        op: &'static str,
        skip: Binding,
        insists: bool,
        body: impl FnOnce() -> Result<()>,
    ) -> Result<Option<Error>> {
        let commands = self.grouped(op, body, |steps| {
            give_role(steps, Role::Guarded);
            let mut watched = Vec::new();
            for step in &*steps {
                step.each_effect(|region, effect| watched.extend(effect.reads().then(|| region.clone())));
            }
            let guard = Guard { watched, word: skip.region(), insists, check: None, repeated: None };
            steps.insert(0, Step::Command(Command::Guard(Box::new(guard))));
        })?;
        Ok(commands
            .into_iter()
            .find_map(|command| if let Command::Guard(guard) = command { guard.repeated } else { None }))
    }

    /// Has `to` depend on the faults of `from`, though no kernel computes one from the other.
    pub(crate) fn link(&self, op: &'static str, from: Binding, to: Binding) -> Result<()> {
        self.enqueue(op, [Command::Link { from: from.region(), to: to.region() }])
    }

    /// Gives the commands that it has recorded, which in a capture are none.
    fn grouped(
        &self,
        op: &'static str,
        body: impl FnOnce() -> Result<()>,
        edit: impl FnOnce(&mut Vec<Step>),
    ) -> Result<Commands> {
        if capture::is_open() {
            let mut steps = capture::set_aside(body)?;
            edit(&mut steps);
            return capture::append(op, self.id(), steps).map(|()| Commands::new());
        }
        let ((), mut capture) = capture::collect(self.id(), body)?;
        for made in &capture.made {
            made.memory.place(self.allocate(made.memory.bytes, Usage::Device)?);
        }
        edit(&mut capture.steps);
        let mut commands = self.lowering().steps(capture.steps)?.commands.into();
        self.enqueue_listed(op, &mut commands).map(|()| commands)
    }
}

fn give_role(steps: &mut [Step], role: Role) {
    for step in steps {
        if let Step::Launch(launch) = step
            && matches!(launch.role, Role::Ordinary)
        {
            launch.role = role.clone();
        }
    }
}
