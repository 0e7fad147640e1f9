//! Ready tasks that could run in more than one place.
//!
//! None is promised to a place ahead of time. A worker with room deals the waiting tasks out, in
//! thought, each to where it would finish first, and takes the first that falls to itself. So a wrong
//! estimate is corrected by the next one to ask. While tasks wait here, idle workers keep asking.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cudrive::Device;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{Engine, Job, Jobs, Place, Places};
use crate::error::catch_internal;

/// How many of the waiting tasks are dealt out. The rest count as more of the same.
const HORIZON: usize = 64;

/// A priority, and then an id.
type Rank = (Reverse<i32>, u64);

#[derive(Default)]
pub(crate) struct Choice {
    /// The most urgent first, each with when it came.
    waiting: Mutex<BTreeMap<Rank, (Job, u64)>>,
    len: AtomicUsize,
    /// Counts the changes that idle workers should look at.
    changes: AtomicUsize,
}

impl Choice {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len.load(Ordering::SeqCst) == 0
    }

    #[inline]
    pub fn changes(&self) -> usize {
        self.changes.load(Ordering::SeqCst)
    }

    /// The priority of the first in line, or the lowest there is.
    pub fn top(&self) -> i32 {
        self.waiting.lock().keys().next().map_or(i32::MIN, |(priority, _)| priority.0)
    }
}

/// A task in one place, in nanoseconds.
#[derive(Clone, Copy)]
struct Bid {
    place: Place,
    cost: f64,
    finish: f64,
    is_trial: bool,
}

impl Engine {
    pub(super) fn offer(&self, job: Job) {
        let (places, now) = (job.places(), self.now());
        let mut waiting = self.choice.waiting.lock();
        waiting.insert((Reverse(job.plan.priority), job.id), (job, now));
        self.choice.len.store(waiting.len(), Ordering::SeqCst);
        drop(waiting);
        self.nudge(places);
    }

    fn nudge(&self, places: Places) {
        self.choice.changes.fetch_add(1, Ordering::SeqCst);
        for place in places.iter() {
            match place {
                Place::Host => self.workers.notify(),
                Place::Device(device) => self.devices[device].wake(),
            }
        }
    }

    fn device_of(&self, place: Place) -> Option<Device> {
        let Place::Device(device) = place else { return None };
        Some(self.devices[device].context.device())
    }

    /// The nanoseconds that it takes to bring a task's inputs to a place.
    pub fn transfer_nanos(&self, job: &Job, place: Place) -> f64 {
        let inputs = job.accesses.iter().filter(|access| access.mode.reads());
        let cost = |access: &super::Access| {
            let (bytes, at_hand) = (access.piece.missing_from(place), access.piece.at_hand());
            let source = at_hand.first_device().filter(|_| !at_hand.meets(Place::Host));
            let down = source.map_or(0.0, |device| self.devices[device].down.nanos(bytes));
            let Place::Device(device) = place else { return down };
            down + self.devices[device].up.nanos(bytes)
        };
        inputs.map(cost).sum()
    }

    /// The task that this place should run next, if any, with how many nanoseconds it should take.
    pub fn choose(self: &Arc<Self>, asker: Place) -> Option<(Job, f64)> {
        catch_internal(|| self.deal(asker)).unwrap_or_else(|error| {
            // Whichever of them caused it would do so again.
            let mut waiting = self.choice.waiting.lock();
            let (all, mut ready) = (std::mem::take(&mut *waiting), Jobs::new());
            self.choice.len.store(0, Ordering::SeqCst);
            drop(waiting);
            all.into_keys()
                .for_each(|(_, id)| self.fail_after_panic(id, error.clone(), &mut ready));
            self.advance(&mut ready);
            None
        })
    }

    fn deal(&self, asker: Place) -> Option<(Job, f64)> {
        let (now, lost) = (self.now(), self.lost());
        let mut waiting = self.choice.waiting.lock();
        let oldest = waiting.values().next()?.1;
        // When each CPU worker, and each device, will be free, from now.
        let mut cpus = self.workers.free_in(now, now.saturating_sub(oldest) as f64);
        let mut devices: SmallVec<[f64; 4]> =
            self.devices.iter().map(|it| it.free_in(now)).collect();
        if asker == Place::Host {
            cpus = SmallVec::from_slice(&[0.0]);
        }
        let (mut tried, mut taken) = (Places::NONE, None);
        for (index, (&key, (job, _))) in waiting.iter().take(HORIZON).enumerate() {
            if index + 1 == HORIZON {
                let scale = waiting.len() as f64 / HORIZON as f64;
                cpus.iter_mut().for_each(|free| *free *= scale);
                let theirs = (0..).zip(&mut devices).filter(|it| Place::Device(it.0) != asker);
                theirs.for_each(|(_, free)| *free *= scale);
            }
            let cpu = (0..cpus.len()).min_by(|&a, &b| cpus[a].total_cmp(&cpus[b])).unwrap_or(0);
            let free = |place| match place {
                Place::Host => cpus[cpu],
                Place::Device(device) => devices[device],
            };
            let bids = (job.places() - lost).iter().map(|place| {
                let bid = self.bid(job, place, free(place));
                let is_at_hand = place == asker || free(place) == 0.0;
                Bid { is_trial: bid.is_trial && is_at_hand && !tried.meets(place), ..bid }
            });
            let rank = |bid: &Bid| (!bid.is_trial, bid.finish as u64, bid.place != asker);
            // With every place lost, whoever takes it fails it.
            let stray = Bid { place: asker, cost: 0.0, finish: 0.0, is_trial: false };
            let best = bids.min_by_key(rank).unwrap_or(stray);
            if best.place == asker {
                taken = Some((key, best));
                break;
            }
            if best.is_trial {
                tried |= best.place.into();
            }
            match best.place {
                Place::Host => cpus[cpu] = best.finish,
                Place::Device(device) => devices[device] = best.finish,
            }
        }
        if let Some((key, bid)) = &taken {
            let job = &waiting[key].0;
            let model = job.body.profile().map(|profile| &profile.model);
            model.inspect(|it| {
                it.choose(self.device_of(asker), job.bytes(), bid.cost, bid.is_trial)
            });
            if job.places().meets(asker) {
                job.set_places(asker.into());
            }
        }
        let taken = taken.and_then(|(key, bid)| Some((waiting.remove(&key)?.0, bid)));
        let others = waiting.values().next().map_or(Places::NONE, |(next, _)| next.places());
        self.choice.len.store(waiting.len(), Ordering::SeqCst);
        drop(waiting);
        // What is left may now fall to an idle worker, which would take a while to ask again.
        if taken.is_some() {
            self.nudge(others);
        }
        taken.map(|(job, bid)| (job, bid.cost))
    }

    fn bid(&self, job: &Job, place: Place, free: f64) -> Bid {
        let model = job.body.profile().map(|profile| &profile.model);
        let estimate = model.map(|model| model.estimate(self.device_of(place), job.bytes()));
        // A first trial that is still running will take at least as long again, by a fair guess.
        let run = estimate.and_then(|it| it.nanos.or(it.trial_nanos.map(|nanos| 2.0 * nanos)));
        let cost = run.unwrap_or(0.0) + self.transfer_nanos(job, place);
        Bid {
            place,
            cost,
            finish: free + cost,
            is_trial: estimate.is_some_and(|it| it.wants_trial),
        }
    }
}
