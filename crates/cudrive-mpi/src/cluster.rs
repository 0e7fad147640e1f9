//! What a program holds: its rank's runtime, and the few things that only a cluster can do.

use std::fmt;
use std::ops::Deref;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use cudrive_tasks::cluster::{check_data, wait_for_unseen};
use cudrive_tasks::{Data, Error, Result, Runtime, Signature, TaskBuilder};

use crate::errand::Errand;
use crate::lifetime::{self, Hold};
use crate::output::say;
use crate::rank::{Occasion, Rank};
use crate::{ClusterOptions, Elements, Layout, Traffic, checked, invalid};

/// How long a dropped cluster waits before it says so.
const PATIENCE: Duration = Duration::from_secs(10);

/// One rank's [`Runtime`], which it derefs to, among others that run the same program.
///
/// Every rank makes data, submits tasks, reads and waits with the same arguments, and in the same order.
///
/// ```
/// use cudrive_tasks::{Codelet, Vector, Write};
///
/// let cluster = cudrive_mpi::Cluster::new()?;
/// let me = cluster.rank();
/// let sign = Codelet::<Write<Vector<usize>>>::new("sign").cpu(move |mut part| Ok(part.fill(me)));
/// let ranks = cluster.zeros(cluster.size())?;
/// for part in &ranks.split(cluster.size())? {
///     cluster.submit(&sign, part)?;
/// }
/// ranks.gather()?;
/// assert_eq!(ranks.to_vec()?, Vec::from_iter(0..cluster.size()));
/// cluster.finish()?;
/// # Ok::<(), cudrive_tasks::Error>(())
/// ```
///
/// End it with [`finish`](Self::finish). Dropping it waits as that does, but can only print a failure
/// that no rank has seen. If a panic drops it, that ends the job.
pub struct Cluster {
    runtime: Runtime,
    rank: Arc<Rank>,
    /// `None` once it has ended.
    server: Option<JoinHandle<()>>,
    _hold: Hold,
}

impl Cluster {
    /// Joins all the ranks of the job, each with its share of its machine's cores and GPUs. Without
    /// `mpirun`, there is one rank.
    ///
    /// It starts MPI unless that is running, and then ends it too, after which no other can start.
    pub fn new() -> Result<Self> {
        ClusterOptions::new().start()
    }

    pub(crate) fn of(
        runtime: Runtime,
        rank: Arc<Rank>,
        server: JoinHandle<()>,
        hold: Hold,
    ) -> Self {
        rank.exchange.server.get_or_init(|| server.thread().clone());
        Self { runtime, rank, server: Some(server), _hold: hold }
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.rank.me
    }

    /// How many ranks there are.
    pub fn size(&self) -> usize {
        self.rank.size
    }

    /// What this rank has sent and received so far.
    pub fn traffic(&self) -> Traffic {
        self.rank.exchange.traffic()
    }

    /// The rank that runs the tasks which write this data.
    pub fn owner(&self, data: &Data) -> Result<usize> {
        check_data(self, data).map(|()| self.rank.directory.lock().owner(data))
    }

    /// Gives data that is not split another owner, who owns its later parts too. Its value moves when
    /// that rank needs it.
    pub fn set_owner(&self, data: &Data, rank: usize) -> Result<()> {
        self.tell(data, Errand::SetOwner(checked(rank, self.size())?))
    }

    /// Chooses the owners of the parts that this data is split into from now on.
    pub fn distribute(&self, data: &Data, layout: Layout) -> Result<()> {
        layout.check(self.size())?;
        self.tell(data, Errand::Distribute(layout))
    }

    fn tell(&self, data: &Data, errand: Errand) -> Result<()> {
        check_data(self, data)?;
        errand.during(|| data.ready()).0.map(drop)
    }

    /// Gives data that is not split a value that only `root` has. The other ranks' `elements` are
    /// ignored. Once the data is split, each part goes to the ranks that need it.
    ///
    /// A vector takes their length, and other data must be filled. If they do not fit, that spoils the
    /// data, and every rank gets the error.
    pub fn scatter<D: Elements>(
        &self,
        root: usize,
        data: &D,
        elements: &[D::Element],
    ) -> Result<()> {
        check_data(self, data.as_ref())?;
        let misfit = data.check(elements.len()).err().filter(|_| root == self.rank());
        let written = self.access(root, misfit.clone(), || data.fill(elements));
        // That access was refused if they do not fit, and the wait says why.
        let written = if misfit.is_some() { Ok(None) } else { written };
        written.and_then(|_| data.as_ref().wait())
    }

    /// [Gathers](Data::gather) data at `root`, which ends the use of its parts, and gives its elements
    /// there alone. The other ranks get `None`, or the same failure.
    pub fn collect<D: Elements>(&self, root: usize, data: &D) -> Result<Option<Vec<D::Element>>> {
        check_data(self, data.as_ref())?;
        Errand::GatherAt(checked(root, self.size())?).during(|| data.as_ref().gather()).0?;
        let elements = self.access(root, None, || data.elements());
        data.measure().and(elements)
    }

    fn access<T>(
        &self,
        root: usize,
        failure: Option<Error>,
        access: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        match Errand::Access(checked(root, self.size())?, failure).during(access) {
            (_, true) => Ok(None),
            (result, false) => result.map(Some),
        }
    }

    /// Waits for every rank's tasks, as [`Runtime::wait`] does, and ends the cluster. Its data cannot
    /// be read after that.
    pub fn finish(mut self) -> Result<()> {
        self.end().0
    }

    /// Prints a failure that only this rank has, and ends the whole job with it. The other ranks need
    /// not be using the cluster.
    pub fn abort(&self, error: impl fmt::Display) -> ! {
        say(format_args!("error on rank {}: {error}", self.rank()));
        lifetime::abort()
    }

    /// Gives what a wait for all tasks does, and that less the failures which some rank has seen.
    fn end(&mut self) -> (Result<()>, Option<Error>) {
        self.rank.forget_thread();
        let mark = self.rank.note(Occasion::End);
        let (unseen, outcome) = (wait_for_unseen(&self.runtime), self.runtime.wait());
        let unseen = self.rank.exchange.check().and(unseen).unwrap_or_else(Some);
        match &outcome {
            // The others would wait for a meeting that this rank was refused.
            Err(error) if self.rank.met.load(Ordering::Relaxed) < mark.count => {
                self.close(invalid(format!("rank {} has left: {error}", self.rank())), true);
            }
            _ => {
                self.close(invalid("the cluster has ended\n  read its data before `finish`"), false)
            }
        }
        (outcome, unseen)
    }

    pub(crate) fn close(&mut self, error: Error, tells: bool) {
        self.rank.close(error, tells);
        self.server.take().map(JoinHandle::join);
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if self.server.is_none() {
            return;
        }
        if thread::panicking() && self.size() > 1 {
            lifetime::abort();
        }
        let (me, was_reported) = (self.rank(), self.rank.has_reported.load(Ordering::Relaxed));
        // A `?` may be dropping it, whose error cannot be seen while the others wait elsewhere.
        let (ended, watch) = mpsc::channel::<()>();
        let warner = thread::Builder::new().spawn(move || {
            if watch.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
                say(format_args!(
                    "rank {me} has dropped its cluster with no `finish`, and waits for the others"
                ));
            }
        });
        let (_, unseen) = self.end();
        drop(ended);
        drop(warner.map(JoinHandle::join));
        // Every rank has the same task's failure.
        let is_ours = !was_reported && (me == 0 || self.rank.has_reported.load(Ordering::Relaxed));
        if let (Some(error), true) = (unseen, is_ours) {
            say(format_args!("error on rank {me}: {error}"));
        }
    }
}

impl Deref for Cluster {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        &self.runtime
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cluster(rank {} of {}, {:?})", self.rank(), self.size(), self.runtime)
    }
}

/// Lets a task be pinned to a rank.
pub trait OnRank: sealed::Builder {
    /// Runs it there. What it writes stays there until another rank needs it, and keeps its owner.
    fn on_rank(self, rank: usize) -> Self;
}

impl<A: Signature> sealed::Builder for TaskBuilder<'_, A> {}

impl<A: Signature> OnRank for TaskBuilder<'_, A> {
    fn on_rank(self, rank: usize) -> Self {
        self.hint(rank as u64)
    }
}

mod sealed {
    pub trait Builder {}
}
