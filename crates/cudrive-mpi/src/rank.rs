//! One rank, as its runtime's router.
//!
//! Its locks are taken in this order: the service's, `theirs`, the exchange's, and the directory's.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::task::{Context, Poll};
use std::time::SystemTime;

use cudrive::bytemuck;
use cudrive_tasks::cluster::{Local, Name, Route, Router, Step, StepKind};
use cudrive_tasks::{Data, Error, Result, Trace};
use parking_lot::Mutex;

use crate::agreement::Mark;
use crate::directory::{Directory, Who};
use crate::errand::Errand;
use crate::exchange::Exchange;
use crate::lifetime::or_abort;
use crate::meeting::Meetings;
use crate::note::{self, Note, Topic};
use crate::outcomes::{Ours, Theirs};
use crate::server::Service;
use crate::{checked, invalid};

/// The steps that are not the runtime's.
#[derive(Clone, Copy)]
pub(crate) enum Occasion {
    Wait = 0x80,
    Trace,
    End,
    /// The search for a failure that no rank has seen.
    Unseen,
}

pub(crate) struct Rank {
    pub me: usize,
    pub size: usize,
    pub exchange: Arc<Exchange>,
    pub directory: Mutex<Directory>,
    pub service: Service,
    pub meetings: Meetings,
    /// The last step that has been entered.
    pub latest: AtomicU64,
    pub ours: Mutex<Ours>,
    pub theirs: Mutex<Theirs>,
    /// The thread that takes the steps, or 0 before the first. `None` if any may.
    submitter: Option<AtomicUsize>,
    /// The count of the last meeting that all have attended.
    pub met: AtomicU64,
    /// Every task up to this step has ended well, on all ranks.
    good: AtomicU64,
    /// The program has been told why the cluster broke.
    pub has_reported: AtomicBool,
}

impl Rank {
    pub fn new(
        seat: (usize, usize),
        exchange: Exchange,
        service: Service,
        any_thread: bool,
    ) -> Self {
        let ((me, size), exchange) = (seat, Arc::new(exchange));
        Self {
            me,
            size,
            directory: Mutex::new(Directory::new(me, size, exchange.clone())),
            exchange,
            service,
            meetings: Meetings::default(),
            latest: AtomicU64::new(0),
            ours: Mutex::default(),
            theirs: Mutex::default(),
            submitter: (!any_thread).then(AtomicUsize::default),
            met: AtomicU64::new(0),
            good: AtomicU64::new(0),
            has_reported: AtomicBool::new(false),
        }
    }

    pub fn note(&self, occasion: Occasion) -> Mark {
        let history = &mut self.directory.lock().history;
        history.mix(occasion as u64);
        let verb = match occasion {
            Occasion::Wait => "wait",
            Occasion::Trace => "finish a trace",
            Occasion::End => "end the cluster",
            Occasion::Unseen => "look for failures",
        };
        history.trail.add(verb, "");
        history.advance()
    }

    #[inline]
    fn check(&self) -> Result<()> {
        self.exchange.check().inspect_err(|_| self.has_reported.store(true, Ordering::Relaxed))
    }

    /// Lets any one thread take the next steps.
    pub fn forget_thread(&self) {
        self.submitter.iter().for_each(|it| it.store(0, Ordering::Relaxed));
    }

    fn is_good(&self, step: u64) -> bool {
        step <= self.good.load(Ordering::Relaxed)
    }

    /// Gives the lowest order of all ranks', with its outcome. The rank that had that keeps its cause.
    fn meet_for_earliest(
        &self,
        occasion: Occasion,
        order: u64,
        outcome: Result<()>,
    ) -> Result<(u64, Result<()>)> {
        let failure = note::encode(outcome.as_ref().copied(), Some(self.me));
        let ours = [&order.to_be_bytes()[..], &failure].concat();
        let first = self.meet(occasion, ours.clone(), Ord::min)?;
        let (order, failure) = first.split_first_chunk().ok_or_else(note::garbled)?;
        Ok((
            u64::from_be_bytes(*order),
            if first == ours { outcome } else { note::decode(failure) },
        ))
    }

    fn meet(
        &self,
        occasion: Occasion,
        ours: Vec<u8>,
        merge: impl Fn(Vec<u8>, Vec<u8>) -> Vec<u8>,
    ) -> Result<Vec<u8>> {
        self.check()?;
        let mark = self.note(occasion);
        let result = self.meetings.meet(&self.exchange, (self.me, self.size), mark, ours, merge);
        result
            .inspect(|_| self.met.store(mark.count, Ordering::Relaxed))
            .inspect_err(|_| self.has_reported.store(true, Ordering::Relaxed))
    }
}

/// What the runtime holds.
pub(crate) struct Routing(pub Arc<Rank>);

impl Router for Routing {
    fn route(&self, step: &Step<'_>, local: &mut Local<'_>) -> Result<Route> {
        let rank = &*self.0;
        rank.check()?;
        let is_task = step.kind == StepKind::Task;
        let who = match is_task {
            true => rank.directory.lock().route_task(step, local),
            false => Errand::of_thread(|errand| rank.directory.lock().route(step, errand, local)),
        }?;
        let runner = match who {
            Who::Rank(runner) if is_task || step.kind == StepKind::Prefetch => Some(runner),
            _ => None,
        };
        if runner == Some(rank.me) {
            rank.ours.lock().running.insert(step.number, is_task);
        }
        rank.latest.store(step.number, Ordering::Release);
        Ok(Route { is_here: who.includes(rank.me), runner })
    }

    /// Two threads' steps would interleave differently on each rank.
    fn admit(&self) -> Result<()> {
        thread_local!(static HERE: u8 = const { 0 });
        let Some(submitter) = &self.0.submitter else { return Ok(()) };
        let here = HERE.with(|it| ptr::from_ref(it).addr());
        let claim = || submitter.compare_exchange(0, here, Ordering::Relaxed, Ordering::Relaxed);
        if submitter.load(Ordering::Relaxed) == here || claim().is_ok() {
            return Ok(());
        }
        Err(invalid(
            "a second thread cannot use a cluster: every rank must take its steps in the same order\n  \
             if you see to that yourself, start it with `ClusterOptions::any_thread`",
        ))
    }

    fn check_hint(&self, hint: u64) -> Result<()> {
        checked(hint as usize, self.0.size).map(drop)
    }

    fn owner(&self, data: &Data) -> Option<usize> {
        Some(self.0.directory.lock().owner(data))
    }

    fn made(&self, data: &Data, digest: u64) {
        self.0.directory.lock().deal(data, digest);
    }

    fn written(&self, digest: u64) {
        // What one rank scatters is its own affair.
        if Errand::of_thread(|errand| errand.is_none()) {
            self.0.directory.lock().history.mix(digest);
        }
    }

    fn poll_elsewhere(&self, step: u64, runner: usize, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let rank = &*self.0;
        let mut theirs = rank.theirs.lock();
        let known = theirs.known(step);
        if known.is_pending() {
            if rank.is_good(step) {
                return Poll::Ready(Ok(()));
            }
            rank.check()?;
            if theirs.watch(step, cx.waker()) {
                let question = Note::new(Topic::Question, Mark::default(), step, Vec::new());
                rank.exchange.post(runner, question);
            }
        }
        known
    }

    fn on_idle(&self) -> bool {
        self.0.poll()
    }

    fn finished(&self, step: u64, outcome: Result<(), &Error>) {
        or_abort(|| {
            let mut ours = self.0.ours.lock();
            ours.end(step, outcome);
            if ours.questions.iter().any(|it| it.0 == step) {
                self.0.exchange.stir();
            }
        });
    }

    /// Every rank gets the earliest failure of all.
    fn all_finished(&self, outcome: Result<()>) -> Result<()> {
        let rank = &*self.0;
        let (earliest, is_clean, latest) = {
            let mut ours = rank.ours.lock();
            (ours.earliest.take(), ours.is_clean(), rank.latest.load(Ordering::Acquire))
        };
        let order = match &outcome {
            Ok(()) => u64::MAX - u64::from(!is_clean),
            Err(_) => earliest.unwrap_or(u64::MAX - 2),
        };
        let (order, outcome) = rank.meet_for_earliest(Occasion::Wait, order, outcome)?;
        if order == u64::MAX {
            rank.good.store(latest, Ordering::Relaxed);
        }
        outcome
    }

    fn all_gather(&self, ours: Vec<[u64; 2]>) -> Result<Vec<[u64; 2]>> {
        let ours = bytemuck::cast_slice(&ours).to_vec();
        let all = self.0.meet(Occasion::Unseen, ours, |a, b| [a, b].concat())?;
        Ok(all.chunks_exact(size_of::<[u64; 2]>()).map(bytemuck::pod_read_unaligned).collect())
    }

    fn earliest(&self, ours: Option<(u64, Error)>) -> Result<Option<Error>> {
        let (order, outcome) = ours.map_or((u64::MAX, Ok(())), |(order, it)| (order, Err(it)));
        Ok(self.0.meet_for_earliest(Occasion::Unseen, order, outcome)?.1.err())
    }

    fn forget(&self, data: Name) {
        let layout = self.0.directory.lock().forget(data);
        drop(layout);
    }

    fn trace_started(&self) {
        self.0.exchange.take_receipts();
        self.0.directory.lock().is_tracing = true;
    }

    fn trace_finished(&self, mut trace: Trace) -> Result<Trace> {
        let rank = &*self.0;
        rank.directory.lock().is_tracing = false;
        // Bars on one track must not overlap, so each starts no sooner than the last has ended.
        let mut free = SystemTime::UNIX_EPOCH;
        for it in rank.exchange.take_receipts() {
            trace.add_transfer("receive", it.name, it.start.max(free)..it.end, it.bytes as u64);
            free = it.end;
        }
        // JSON has no NUL.
        let ours = format!("{} {}\0", rank.me, trace.to_json());
        let all = rank.meet(Occasion::Trace, ours.into(), |a, b| [a, b].concat())?;
        let read = |text: &str| {
            let (rank, json) = text.split_once(' ').ok_or_else(note::garbled)?;
            Ok((rank.parse::<usize>().map_err(|_| note::garbled())?, Trace::from_json(json)?))
        };
        let all = String::from_utf8_lossy(&all);
        let mut traces = all.split_terminator('\0').map(read).collect::<Result<Vec<_>>>()?;
        traces.sort_by_key(|it| it.0);
        let labels: Vec<_> = traces.iter().map(|it| format!("rank {}", it.0)).collect();
        Ok(Trace::merge(labels.iter().map(|it| &**it).zip(traces.iter().map(|it| &it.1))))
    }
}
