//! Who looks for messages, and how often.
//!
//! A CPU worker with nothing to do does, so a value that arrives is used with no change of thread.
//! While all are busy or asleep, a thread of the rank's own does, between naps.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::Waker;
use std::time::{Duration, Instant};
use std::{mem, panic, thread};

use cudrive_tasks::Error;
use cudrive_tasks::cluster::Idlers;
use parking_lot::Mutex;

use crate::agreement::Mark;
use crate::lifetime::or_abort;
use crate::note::{self, Note, Topic};
use crate::rank::Rank;

const BEACON: Duration = Duration::from_millis(50);
/// After a message, whoever serves watches for this long.
const WATCH: Duration = Duration::from_micros(200);
/// While one is due, an idle worker watches for this long, if the rank has its cores to itself.
const LINGER: Duration = Duration::from_millis(100);
/// The server sleeps for an eighth of the time that has been quiet, up to this.
const NAP: Duration = Duration::from_millis(1);
/// A worker that has served within this time is taken to be serving.
const RECENT: Duration = Duration::from_micros(50);

pub(crate) struct Service {
    /// Held during a round, so that notes are heard in order.
    pulse: Mutex<Pulse>,
    epoch: Instant,
    /// When a worker served last, in nanoseconds.
    polled: AtomicU64,
    /// Other ranks need this one's cores.
    is_crowded: bool,
    is_stopping: AtomicBool,
}

struct Pulse {
    stirred: Instant,
    beacon: Instant,
    /// What the neighbours have been told.
    told: Mark,
    was_due: bool,
}

impl Service {
    pub fn new(is_crowded: bool) -> Self {
        let epoch = Instant::now();
        let pulse = Mutex::new(Pulse {
            stirred: epoch,
            beacon: epoch,
            told: Mark::default(),
            was_due: false,
        });
        Self { pulse, epoch, polled: 0.into(), is_crowded, is_stopping: false.into() }
    }

    fn should_linger(&self, quiet: Duration, is_due: bool) -> bool {
        is_due && !self.is_crowded && quiet < LINGER
    }
}

/// A waker is the program's own, and its panic must not keep the others from waking.
fn wake(wakers: Vec<Waker>) {
    wakers.into_iter().for_each(|waker| drop(panic::catch_unwind(|| waker.wake())));
}

impl Rank {
    /// The server's life.
    pub fn serve(&self, idlers: &Idlers) {
        let service = &self.service;
        while !service.is_stopping.load(Ordering::Acquire) {
            let polled = Duration::from_nanos(service.polled.load(Ordering::Relaxed));
            let is_served = service.epoch.elapsed() < polled + RECENT;
            let Some((quiet, is_due)) = (!is_served).then(|| self.round(false)).flatten() else {
                if !is_served {
                    // A worker is in a long round, such as the copy of a large value.
                    idlers.relieve();
                }
                thread::park_timeout(NAP);
                continue;
            };
            if service.should_linger(quiet, is_due) {
                idlers.summon();
            }
            if quiet < WATCH {
                thread::yield_now();
                continue;
            }
            if !is_due {
                self.exchange.doze();
            }
            thread::park_timeout((quiet / 8).min(NAP));
        }
    }

    /// A worker's round. Tells whether it should come again.
    pub fn poll(&self) -> bool {
        let round = (self.size > 1).then(|| or_abort(|| self.round(true))).flatten();
        round.is_some_and(|(quiet, due)| quiet < WATCH || self.service.should_linger(quiet, due))
    }

    /// Tells how long it has been quiet, and whether a message is due, unless another thread serves.
    fn round(&self, is_worker: bool) -> Option<(Duration, bool)> {
        let service = &self.service;
        let mut pulse = service.pulse.try_lock()?;
        if service.is_stopping.load(Ordering::Acquire) {
            return None;
        }
        let round = self.exchange.serve();
        round.notes.into_iter().for_each(|(from, note)| self.hear(from, note));
        self.answer();
        if self.exchange.check().is_err() {
            self.wake_all();
        }
        let now = Instant::now();
        if now >= pulse.beacon {
            self.compare(&mut pulse.told);
            pulse.beacon = now + BEACON;
        }
        if is_worker {
            service.polled.store((now - service.epoch).as_nanos() as u64, Ordering::Relaxed);
        }
        let is_due =
            round.is_expecting || self.meetings.is_waiting() || self.theirs.lock().is_waiting();
        if round.is_active | (!mem::replace(&mut pulse.was_due, is_due) && is_due) {
            pulse.stirred = now;
        }
        Some((now - pulse.stirred, is_due))
    }

    /// Ends the service, and waits until every rank has. With `tells`, they get the error too.
    pub fn close(&self, error: Error, tells: bool) {
        self.service.is_stopping.store(true, Ordering::Release);
        drop(self.service.pulse.lock());
        self.exchange.break_off(error, tells);
        self.wake_all();
        self.exchange.close();
    }

    /// Has those who wait for an answer or a letter find that the cluster has broken.
    fn wake_all(&self) {
        let wakers = self.theirs.lock().give_up();
        wake(wakers);
        self.meetings.give_up();
    }

    fn hear(&self, from: usize, note: Note) {
        match note.topic {
            Topic::Question => self.ours.lock().questions.push((note.subject, from)),
            Topic::Answer => {
                let wakers = self.theirs.lock().hear(note.subject, note::decode(&note.body));
                wake(wakers);
            }
            Topic::Beacon => self.directory.lock().history.hear(from, note.mark),
            _ => self.meetings.hear(from, note),
        }
    }

    fn answer(&self) {
        let latest = self.latest.load(Ordering::Acquire);
        let answers = self.ours.lock().answers(latest);
        for (step, rank, failure) in answers {
            let body = note::encode(failure.as_ref().map_or(Ok(()), Err), Some(self.me));
            self.exchange.post(rank, Note::new(Topic::Answer, Mark::default(), step, body));
        }
    }

    fn compare(&self, told: &mut Mark) {
        let mut directory = self.directory.lock();
        let history = &mut directory.history;
        let (outcome, now) = (history.compare(self.me), history.now);
        let neighbours = history.neighbours.clone();
        drop(directory);
        if let Err(error) = outcome {
            self.exchange.break_off(error, true);
        } else if mem::replace(told, now) != now {
            for (rank, _) in neighbours {
                self.exchange.post(rank, Note::new(Topic::Beacon, now, 0, Vec::new()));
            }
        }
    }
}
