//! Tasks that reduce: their accumulators, and the steps that combine those with the data.
//!
//! Each task gets an accumulator of its own, and one more step then combines that with the data. Those
//! run in order, so the result does not depend on timing.
//!
//! In a cluster, tasks in a row at one rank that does not own the data form a [`Partial`] there. It
//! joins the data when another rank's task reduces, the data is used, or all tasks are waited for. So one
//! value crosses for the whole row, and no rank's tasks wait for another's.

use std::sync::Arc;

use crate::cluster::{Mode, StepKind};
use crate::codelet::Reducer;
use crate::engine::{About, Body, Engine, Jobs, Kind, Places, Plan, Program, Use};
use crate::{Data, Result, Task};

/// What has been reduced at one rank, and has not joined its data yet.
pub(crate) struct Partial {
    /// Its first task's accumulator.
    sum: Data,
    reducer: Reducer,
    runner: usize,
}

impl Engine {
    pub fn enter_reducing<B: Body + 'static>(
        self: &Arc<Self>,
        about: About<'_>,
        plan: &mut Plan,
        (uses, reducers): (&[Use<'_>], &[Reducer]),
        body: impl FnOnce() -> B,
    ) -> Result<Task> {
        // These are dropped after the lock is released.
        let (mut body, mut accumulators) = (Some(body), Vec::new());
        let targets = || uses.iter().filter(|it| it.1 == Mode::Reduce).map(|it| it.0).zip(reducers);
        self.edit_and_pace(|program, ready| {
            self.fit(plan, about.name, program.check(uses)?)?;
            accumulators.extend(targets().map(|(data, it)| data.accumulator(program, it)));
            let mut next = accumulators.iter();
            let own = uses.iter().map(|&(data, mode)| match mode {
                Mode::Reduce => (next.next().expect("each has one"), mode),
                _ => (data, mode),
            });
            let own: Vec<Use<'_>> = own.collect();
            let route = self.begin(program, ready, about, &own)?;
            let task = self.take(program, ready, route, plan, &own, &mut body);
            for ((data, reducer), accumulator) in targets().zip(&accumulators) {
                self.collect(program, ready, data, (accumulator, reducer), route.runner)?;
            }
            Ok(task)
        })
    }

    /// Sends an accumulator on its way to its data.
    fn collect(
        &self,
        program: &mut Program,
        ready: &mut Jobs,
        data: &Data,
        (accumulator, reducer): (&Data, &Reducer),
        runner: Option<usize>,
    ) -> Result<()> {
        let is_alike = |it: &mut Box<Partial>| Some(it.runner) == runner && it.reducer == *reducer;
        let partial = program.entries[data.slot()].partial.take_if(is_alike);
        let Some(partial) = partial else {
            self.close_partial(program, ready, data)?;
            let owner = self.router.as_ref().and_then(|router| router.owner(data));
            let Some(runner) = runner.filter(|&runner| Some(runner) != owner) else {
                return self.combine(program, ready, [data, accumulator], reducer, None);
            };
            let (sum, reducer) = (accumulator.clone(), reducer.clone());
            let partial = Partial { sum, reducer, runner };
            program.entries[data.slot()].partial = Some(Box::new(partial));
            program.reduced.insert(data.id(), data.clone());
            return Ok(());
        };
        let outcome = self.combine(program, ready, [&partial.sum, accumulator], reducer, runner);
        program.entries[data.slot()].partial = Some(partial);
        outcome
    }

    /// Makes the data's value whole, ahead of a step that uses it.
    #[inline(never)]
    pub fn close_partial(
        &self,
        program: &mut Program,
        ready: &mut Jobs,
        data: &Data,
    ) -> Result<()> {
        let Some(partial) = program.entries[data.slot()].partial.take() else { return Ok(()) };
        program.litter.extend(program.reduced.remove(&data.id()));
        program.litter.push(partial.sum.clone());
        self.combine(program, ready, [data, &partial.sum], &partial.reducer, None)
    }

    /// Closes every partial, even if a step is refused.
    pub fn close_partials(self: &Arc<Self>) -> Result<()> {
        self.edit_and_pace(|program, ready| {
            let mut outcome = Ok(());
            while let Some((_, data)) = program.reduced.pop_first() {
                outcome = outcome.and(self.close_partial(program, ready, &data));
                program.litter.push(data);
            }
            outcome
        })
    }

    fn combine(
        &self,
        program: &mut Program,
        ready: &mut Jobs,
        [into, from]: [&Data; 2],
        reducer: &Reducer,
        rank: Option<usize>,
    ) -> Result<()> {
        let uses = [(into, Mode::ReadWrite), (from, Mode::Read)];
        let hint = rank.map(|it| it as u64);
        let about = About { name: "combine", hint, ..About::of(StepKind::Task) };
        if self.begin(program, ready, about, &uses)?.is_here {
            let (fold, allowed) = reducer.fold(self);
            let mut plan = Plan { allowed, ..Plan::internal(Kind::Call) };
            let bytes = into.bytes().saturating_mul(2);
            plan.allowed = self.fitting(&plan, "", bytes).unwrap_or(Places::HOST);
            program.add(plan, &uses, fold, ready);
        }
        Ok(())
    }
}
