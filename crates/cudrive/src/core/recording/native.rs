//! Turns steps into a graph that the device runs by itself.
//!
//! The driver's capture lasts only while this runs, not while the user records. So allocations,
//! compiles and drops during a recording cannot spoil it.

use std::sync::Arc;

use super::contents::{Values, observe, until_fault};
use super::step::{HeldLaunch, Step};
use crate::backend::{Capture, Executable, Node, Queue};
use crate::{Context, ErrorKind, Result};

pub(super) struct Native {
    executable: Box<dyn Executable>,
    /// The launches that take a parameter.
    parameterised: Parameterised,
}

type Parameterised = Vec<(Node, Arc<HeldLaunch>)>;

impl Native {
    /// The graph, or why the device cannot have one for these steps.
    pub fn build(
        context: &Context,
        steps: &[Step],
        values: &Values,
    ) -> Result<Result<Self, String>> {
        let mut bodies = steps.iter().filter(|step| matches!(step, Step::While(..) | Step::If(..)));
        if bodies.any(|step| !step.callbacks().is_empty()) {
            return Ok(Err("a loop or a branch has a host function".into()));
        }
        let mut parameterised = Vec::new();
        let built = context.retry_with_empty_caches(|| {
            prepare(steps)?;
            context.0.backend.capture(&mut |capture| {
                parameterised.clear();
                add(capture, steps, values, &mut parameterised)
            })
        });
        match built {
            Ok(executable) => Ok(Ok(Self { executable, parameterised })),
            // If a step is at fault rather than the graph, the replay will say so.
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Driver) => {
                Ok(Err(error.to_string()))
            }
            Err(error) => Err(error),
        }
    }

    /// Hands a parameter's new value to the launches that take it.
    pub fn update(&self, id: u64, values: &Values) -> Result<()> {
        let mut launches =
            self.parameterised.iter().filter(|(_, it)| it.parameters().any(|own| own == id));
        launches.try_for_each(|(node, held)| {
            let function = &*held.kernel.0.function;
            // SAFETY: the node came from this launch, and the new value has the old one's size.
            held.with(values, |launch| unsafe { self.executable.update(*node, function, launch) })
        })
    }

    /// # Safety
    /// As for [`step::run`](super::step::run).
    pub unsafe fn launch(&self, queue: &dyn Queue) -> Result<()> {
        // SAFETY: the caller keeps the steps' memory valid until this queue of their context has run them.
        unsafe { self.executable.launch(queue) }
    }
}

pub(super) fn prepare(steps: &[Step]) -> Result<()> {
    steps.iter().try_for_each(|step| match step {
        Step::Launch(_) | Step::Observe(_) => Ok(()),
        Step::Command(command) => command.prepare_capture(),
        Step::While(_, body) => prepare(body),
        Step::If(_, arms) => arms.iter().try_for_each(|arm| prepare(arm)),
    })
}

fn add(
    capture: &mut dyn Capture,
    steps: &[Step],
    values: &Values,
    parameterised: &mut Parameterised,
) -> Result<()> {
    for step in steps {
        match step {
            Step::Launch(held) => {
                // SAFETY: this queue only notes the launch.
                unsafe { held.launch(capture.queue(), values) }?;
                if held.parameters().next().is_some() {
                    parameterised.push((capture.last_node()?, held.clone()));
                }
            }
            // SAFETY: this queue only notes the command.
            Step::Command(command) => unsafe { command.run(capture.queue()) }?,
            Step::Observe(to) => {
                // SAFETY: this queue only notes the commands.
                observe(*to, values).iter().try_for_each(|it| unsafe { it.run(capture.queue()) })?
            }
            Step::While(flag, body) => {
                let ends_plainly =
                    matches!(body.last(), Some(Step::Launch(last)) if last.is_plain());
                capture.repeat(until_fault(*flag, values), ends_plainly, &mut |capture| {
                    add(capture, body, values, parameterised)
                })?
            }
            Step::If(flag, arms) => {
                let is_used = arms.each_ref().map(|arm| !arm.is_empty());
                capture.branch(*flag, is_used, &mut |capture, arm| {
                    add(capture, &arms[arm], values, parameterised)
                })?
            }
        }
    }
    Ok(())
}
