//! Transforms on a GPU, which cuFFT runs, with plans that a context's streams share.
//!
//! A plan owns no work area. Each call brings its own, which the ledger orders like any buffer, so one
//! plan can run on several streams and in graphs at once.

use std::any::Any;
use std::ptr;
use std::sync::Arc;

use cudrive_fft::{Arrangement, Call, Problem, Side};
use cudrive_sys::blas::{CUDA_C_32F, CUDA_C_64F, CUDA_R_32F, CUDA_R_64F};
use cudrive_sys::fft::{self as sys, Cufft, Status};
use parking_lot::Mutex;

use super::repeats::Repeats;
use crate::backend::{Backend, Command, Handle, Queue};
use crate::core::{Mode, Use, Work};
use crate::{Buffer, Context, Error, ErrorKind, Result, Stream, toolkit};

/// With this many plans, making another first destroys the older half, but for those that graphs hold.
const MAX_PLANS: usize = 64;

/// Calls up to this size are [replayed](Repeats). Larger ones are bound by the device, where a graph between two
/// kernels costs a microsecond more than a launch.
const MAX_REPLAYED_BYTES: usize = 16 << 10;

struct Plan {
    api: &'static Cufft,
    handle: sys::Plan,
    problem: Problem,
    work_bytes: usize,
    /// The stream, with its id, and the work area that were last set. It is held while the plan is in use.
    settings: Mutex<Option<((Handle, u64), u64)>>,
    /// By their input, output and direction. This is locked before `settings`, and never in a capture.
    repeats: Mutex<Repeats<(u64, u64, bool)>>,
    backend: Arc<dyn Backend>,
}

#[inline]
fn check(status: Status, problem: &Problem) -> Result<()> {
    #[cold]
    fn failure(status: Status, problem: &Problem) -> Error {
        let (kind, text) = match status {
            sys::CUFFT_ALLOC_FAILED => (ErrorKind::OutOfMemory, ": it ran out of memory"),
            sys::CUFFT_INVALID_SIZE | sys::CUFFT_NOT_SUPPORTED => {
                (ErrorKind::Unsupported, ": it cannot transform these sizes")
            }
            sys::CUFFT_MISSING_DEPENDENCY => {
                (ErrorKind::NotInstalled, ": it needs NVRTC or nvJitLink")
            }
            _ => (ErrorKind::Driver, ""),
        };
        Error::new(kind, format!("cuFFT failed with status {status}{text}")).note(format!(
            "the transform has {:?} points, in a batch of {}",
            problem.sizes(),
            problem.batch
        ))
    }
    if status == 0 { Ok(()) } else { Err(failure(status, problem)) }
}

impl Plan {
    fn new(backend: &Arc<dyn Backend>, problem: Problem) -> Result<Self> {
        let (api, [input, output]) = (toolkit::loaded_cufft()?, problem.sides());
        let [real, complex] =
            if problem.is_double { [CUDA_R_64F, CUDA_C_64F] } else { [CUDA_R_32F, CUDA_C_32F] };
        let ty = |side: Side| if side.is_complex { complex } else { real };
        let (mut points, rank) = (problem.points, problem.sizes().len() as i32);
        let sizes = points.as_mut_ptr();
        // Null asks for the basic layout. Only complex signals have another, and they fill their sizes.
        let is_basic = problem.arrangements == [Arrangement::Packed; 2];
        let embedding = if is_basic { ptr::null_mut() } else { sizes };
        backend.while_current(|| {
            let mut handle = 0;
            // SAFETY: the call only writes one handle, to a local.
            check(unsafe { (api.create)(&mut handle) }, &problem)?;
            let ((settings, repeats), backend) = (Default::default(), backend.clone());
            let mut plan = Self { api, handle, problem, work_bytes: 0, settings, repeats, backend };
            // SAFETY: we own the handle. The calls read `rank` sizes, and write one.
            unsafe {
                check((api.set_auto_allocation)(handle, 0), &problem)?;
                #[rustfmt::skip]
                let status = (api.make_plan)(
                    handle, rank, sizes, embedding, input.stride, input.distance, ty(input),
                    embedding, output.stride, output.distance, ty(output),
                    problem.batch, &mut plan.work_bytes, complex,
                );
                check(status, &problem).map(|()| plan)
            }
        })
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        *self.repeats.get_mut() = Repeats::default();
        // SAFETY: we own the handle. A plan that has run is dropped only after a wait for its context,
        // or after that has gone.
        self.backend.release_with_current(&mut || _ = unsafe { (self.api.destroy)(self.handle) });
    }
}

/// A context's plans, with the one that was used last at the end.
#[derive(Default)]
struct Plans(Mutex<Vec<Arc<Plan>>>);

impl Plans {
    #[inline]
    fn get(stream: &Stream, problem: &Problem) -> Result<Arc<Plan>> {
        let this = stream.context().slot(|_| Ok(Self::default()))?;
        let mut plans = this.0.lock();
        let Some(index) = plans.iter().rposition(|it| it.problem == *problem) else {
            drop(plans);
            return this.make(stream, *problem);
        };
        if index + 1 != plans.len() {
            plans[index..].rotate_left(1);
        }
        Ok(plans[plans.len() - 1].clone())
    }

    #[cold]
    fn make(&self, stream: &Stream, problem: Problem) -> Result<Arc<Plan>> {
        let context = stream.context();
        let make = || context.retry_with_empty_caches(|| Plan::new(context.backend(), problem));
        // Waiting for the context would end another library's capture, which such a stream may be part of.
        let may_wait = !stream.is_recording();
        if may_wait && self.0.lock().iter().filter(|it| is_unheld(it)).count() >= MAX_PLANS {
            self.destroy_oldest(context, MAX_PLANS / 2)?;
        }
        let plan = Arc::new(match make() {
            Err(error) if may_wait && error.kind() == ErrorKind::OutOfMemory => {
                self.destroy_oldest(context, usize::MAX).and_then(|()| make())
            }
            made => made,
        }?);
        self.0.lock().push(plan.clone());
        Ok(plan)
    }

    /// Waits for the context, since their last calls may still be running.
    fn destroy_oldest(&self, context: &Context, count: usize) -> Result<()> {
        let old: Vec<_> = self.0.lock().extract_if(.., |it| is_unheld(it)).take(count).collect();
        let waited = context.call_backend(|backend| backend.synchronize());
        waited.inspect_err(|_| _ = self.0.lock().splice(..0, old.iter().cloned()))
    }
}

/// Whether no graph, batch or call has it.
fn is_unheld(plan: &Arc<Plan>) -> bool {
    Arc::strong_count(plan) == 1
}

#[derive(Clone)]
struct CudaCall {
    call: Call,
    work_area: u64,
    /// The id of its stream, unless it is recorded. A new stream may have the address of a destroyed one.
    stream_id: Option<u64>,
    is_tiny: bool,
    plan: Arc<Plan>,
}

impl CudaCall {
    /// # Safety
    /// As for [`Command::run`].
    unsafe fn execute(&self, queue: &dyn Queue) -> Result<()> {
        let (Plan { api, handle, problem, settings, backend, .. }, call) =
            (&*self.plan, &self.call);
        let stream = queue.raw().unwrap_or_default();
        let lasting =
            self.stream_id.filter(|_| !queue.is_capturing()).map(|id| (Handle(stream), id));
        let direction = if call.is_inverse { sys::CUFFT_INVERSE } else { sys::CUFFT_FORWARD };
        // SAFETY: the plan is ours while it is locked, and its context is current. The caller keeps the
        // call's memory and its work area valid until it has run.
        backend.while_current(|| unsafe {
            let mut settings = settings.lock();
            let old = settings.take();
            if old.is_none_or(|old| Some(old.0) != lasting) {
                check((api.set_stream)(*handle, stream), problem)?;
            }
            if self.work_area != 0 && old.is_none_or(|old| old.1 != self.work_area) {
                check((api.set_work_area)(*handle, self.work_area), problem)?;
            }
            *settings = lasting.map(|stream| (stream, self.work_area));
            check((api.exec)(*handle, call.input, call.output, direction), problem)
        })
    }
}

impl Command for CudaCall {
    unsafe fn run(&self, queue: &dyn Queue) -> Result<()> {
        // While we capture, a framework's wait for the whole device on another thread would fail.
        if self.is_tiny && !queue.is_capturing() && !queue.is_imported() {
            let Self { call, plan, .. } = self;
            // SAFETY: this queue only notes the call.
            let capture = || plan.backend.capture(&mut |it| unsafe { self.execute(it.queue()) });
            let key = (call.input, call.output, call.is_inverse);
            if let Some(graph) = plan.repeats.lock().graph_for(key, capture) {
                // SAFETY: it is this very call, whose memory the caller keeps valid.
                return unsafe { graph.launch(queue) };
            }
        }
        // SAFETY: the caller promises what it asks.
        unsafe { self.execute(queue) }
    }

    fn keep(&self) -> Arc<dyn Command> {
        Arc::new(self.clone())
    }

    fn equals(&self, other: &dyn Command) -> bool {
        let other = (other as &dyn Any).downcast_ref::<Self>();
        other.is_some_and(|other| {
            (self.call, self.work_area) == (other.call, other.work_area)
                && Arc::ptr_eq(&self.plan, &other.plan)
        })
    }
}

/// # Safety
/// The uses are the call's input and its output, and allow what it does to them.
#[inline]
pub(super) unsafe fn submit(
    stream: &Stream,
    call: Call,
    [input, output]: [Use<'_>; 2],
) -> Result<()> {
    let plan = Plans::get(stream, &call.problem)?;
    let stream_id = (!stream.is_recording()).then(|| stream.id());
    let work_bytes = plan.work_bytes;
    let is_tiny = work_bytes == 0 && output.region.bytes() <= MAX_REPLAYED_BYTES;
    let mut command = CudaCall { call, work_area: 0, stream_id, is_tiny, plan };
    // SAFETY: the caller promises that the call keeps to its uses, beside which it has only its work area.
    let submitted = unsafe {
        if work_bytes == 0 {
            stream.submit(&[input, output], Work::Command(&command))
        } else {
            let memory = Buffer::<u8>::scratch(stream, work_bytes)?;
            let work_area = memory.view().region();
            command.work_area = work_area.address();
            stream
                .submit(&[input, output, work_area.using(Mode::Overwrite)], Work::Command(&command))
        }
    };
    submitted.map_err(|error| stream.cause_of(error))
}
