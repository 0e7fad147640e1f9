//! A generator's settings, and the order in which its threads' draws make up the output.
//!
//! The position in the sequence moves when a call is made, and the engines when its work runs.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::distribution::{Distribution, Draw, Request};
use super::engine::{Engine, Mrg32k3a, Philox, Xorwow};
use super::sobol::{self, Directions};

const XORWOW_THREADS: u64 = 4096;
const MRG_THREADS: u64 = 81_920;
const LEGACY_MRG_THREADS: u64 = 4096;
const PHILOX_THREADS: u64 = 65_536;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Xorwow,
    Mrg32k3a,
    Philox,
    /// MTGP32 or MT19937, for which Philox stands in.
    Twister,
    Sobol {
        is_wide: bool,
        is_scrambled: bool,
    },
}

/// What decides the numbers. The first call after a change starts the engines at `position`.
#[derive(Clone, Copy)]
pub struct Settings {
    pub kind: Kind,
    pub seed: u64,
    pub position: u64,
    pub dimensions: usize,
    pub has_legacy_order: bool,
}

pub struct Generator {
    settings: Settings,
    state: Option<Arc<State>>,
}

enum State {
    Xorwow(Mutex<Threads<Xorwow>>),
    Mrg32k3a(Mutex<Threads<Mrg32k3a>>),
    Philox(Mutex<Threads<Philox>>),
    Sobol(OnceLock<Vec<Directions>>),
}

/// Engines that take turns. Each is made when it is first needed.
struct Threads<E> {
    started: Vec<E>,
    next: E,
    count: u64,
    /// The threads before this one had already drawn in the round at which the engines started.
    first: u64,
}

impl<E: Engine> Threads<E> {
    fn new(settings: Settings, count: u64) -> Mutex<Self> {
        let mut next = E::new(settings.seed);
        next.skip(settings.position / count);
        Mutex::new(Self { started: Vec::new(), next, count, first: settings.position % count })
    }

    fn at(&mut self, position: u64) -> &mut E {
        let thread = (position % self.count) as usize;
        while self.started.len() <= thread {
            let mut engine = self.next;
            engine.skip(((self.started.len() as u64) < self.first).into());
            self.started.push(engine);
            self.next.next_subsequence();
        }
        &mut self.started[thread]
    }

    /// Each thread in turn gives one value, or one pair of normal ones.
    fn fill(&mut self, work: &Work, draw: impl Fn(&mut E) -> Draw, mut put: impl FnMut(u64)) {
        for turn in 0..work.turns() {
            let engine = self.at(work.settings.position.wrapping_add(turn));
            match work.request.is_normal() {
                true => work
                    .request
                    .normal_pair([draw(engine), draw(engine)])
                    .into_iter()
                    .for_each(&mut put),
                false => put(work.request.value(draw(engine))),
            }
        }
    }
}

/// One call's values, ready to be made.
pub struct Work {
    settings: Settings,
    state: Arc<State>,
    request: Request,
    len: u64,
}

impl Settings {
    /// What the number of values must be a multiple of.
    pub fn granule(&self, request: &Request) -> usize {
        match self.kind {
            Kind::Sobol { .. } => self.dimensions,
            Kind::Xorwow | Kind::Mrg32k3a if request.is_normal() => 2,
            _ => 1,
        }
    }

    /// Whether it has raw bits of the width that is asked for, if those are asked for.
    pub fn serves(&self, request: &Request) -> bool {
        let is_wide = matches!(self.kind, Kind::Sobol { is_wide: true, .. });
        !matches!(request.distribution, Distribution::Bits) || request.is_wide == is_wide
    }
}

impl Generator {
    pub fn new(kind: Kind) -> Self {
        let settings =
            Settings { kind, seed: 0, position: 0, dimensions: 1, has_legacy_order: false };
        Self { settings, state: None }
    }

    pub fn settings(&self) -> Settings {
        self.settings
    }

    pub fn change(&mut self) -> &mut Settings {
        self.state = None;
        &mut self.settings
    }

    /// Takes the next `len` values, which is a multiple of the granule.
    pub fn take(&mut self, request: Request, len: usize) -> Work {
        let settings = self.settings;
        let state = self.state.get_or_insert_with(|| {
            let mrg_threads =
                if settings.has_legacy_order { LEGACY_MRG_THREADS } else { MRG_THREADS };
            Arc::new(match settings.kind {
                Kind::Xorwow => State::Xorwow(Threads::new(settings, XORWOW_THREADS)),
                Kind::Mrg32k3a => State::Mrg32k3a(Threads::new(settings, mrg_threads)),
                Kind::Philox | Kind::Twister => {
                    let settings = Settings { position: settings.position / 4, ..settings };
                    State::Philox(Threads::new(settings, PHILOX_THREADS))
                }
                Kind::Sobol { .. } => State::Sobol(OnceLock::new()),
            })
        });
        let work = Work { settings, state: Arc::clone(state), request, len: len as u64 };
        self.settings.position = settings.position.wrapping_add(work.turns());
        work
    }
}

impl Work {
    fn turns(&self) -> u64 {
        self.len / self.settings.granule(&self.request) as u64
    }

    /// Gives the bits of each value to `put`, in order.
    pub fn run(&self, put: impl FnMut(u64)) {
        match &*self.state {
            State::Xorwow(threads) => {
                let draw = |engine: &mut Xorwow| match self.request.is_wide {
                    true => Draw::Pair(engine.next(), engine.next()),
                    false => Draw::Bits32(engine.next()),
                };
                threads.lock().fill(self, draw, put);
            }
            State::Mrg32k3a(threads) => {
                let draw = |engine: &mut Mrg32k3a| Draw::Mrg(engine.next());
                threads.lock().fill(self, draw, put);
            }
            State::Philox(threads) => self.run_philox(&mut threads.lock(), put),
            State::Sobol(directions) => {
                self.run_sobol(
                    directions.get_or_init(|| sobol::directions(self.settings.dimensions)),
                    put,
                );
            }
        }
    }

    /// Each thread in turn gives four values. It moves on only once the last of them has been taken.
    fn run_philox(&self, threads: &mut Threads<Philox>, mut put: impl FnMut(u64)) {
        let (request, mut position, mut left) = (&self.request, self.settings.position, self.len);
        while left > 0 {
            let thread = threads.at(position / 4);
            let mut engine = *thread;
            let doubles = |[a, b, c, d]: [u32; 4]| [Draw::Pair(a, b), Draw::Pair(c, d)];
            let pairs = if request.is_wide {
                [engine.next(), engine.next()].map(doubles)
            } else {
                let [a, b, c, d] = engine.next().map(Draw::Bits32);
                [[a, b], [c, d]]
            };
            let values = pairs.map(|pair| match request.is_normal() {
                true => request.normal_pair(pair),
                false => pair.map(|draw| request.value(draw)),
            });
            let taken = left.min(4 - position % 4);
            values
                .into_iter()
                .flatten()
                .skip(position as usize % 4)
                .take(taken as usize)
                .for_each(&mut put);
            (position, left) = (position.wrapping_add(taken), left - taken);
            if position % 4 == 0 {
                *thread = engine;
            }
        }
    }

    /// All points of the first dimension come first, then those of the next.
    fn run_sobol(&self, directions: &[Directions], mut put: impl FnMut(u64)) {
        let Kind::Sobol { is_wide, is_scrambled } = self.settings.kind else { return };
        for (dimension, directions) in directions.iter().enumerate() {
            let flips = if is_scrambled { sobol::scramble(dimension) } else { 0 };
            for turn in 0..self.turns() {
                let index = self.settings.position.wrapping_add(turn);
                put(self.request.value(match is_wide {
                    true => Draw::Bits64(sobol::point(directions, index) ^ flips),
                    false => Draw::Bits32(
                        ((sobol::point(directions, index & 0xffff_ffff) ^ flips) >> 32) as u32,
                    ),
                }));
            }
        }
    }
}
