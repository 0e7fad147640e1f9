//! Events.

use std::sync::Arc;

use crate::abi::constants::event_flag::{RECORD_EXTERNAL, WAIT_EXTERNAL};
use crate::abi::structs::IpcHandle;
use crate::abi::{Code, Handle, Out, Result, ensure, entry_points};
use crate::context::Context;
use crate::event::Event;
use crate::stream::{Stream, capture};

/// An event that the host is about to ask about.
fn queried(event: Handle<Event>) -> Result<Arc<Event>> {
    let event = event.get()?;
    capture::forbid_captured(&event.mark())?;
    capture::forbid_unsafe_call().map(|()| event)
}

entry_points!(
    #[export(cuEventCreate, cudaEventCreateWithFlags)]
    fn create_with_flags(event: Out<Handle<Event>>, flags: u32) -> Result {
        event.set_with(|| Ok(Event::create(flags)?.handle))
    }

    #[export(cudaEventCreate)]
    fn create(event: Out<Handle<Event>>) -> Result {
        create_with_flags(event, 0)
    }

    #[export(cuIpcGetEventHandle, cudaIpcGetEventHandle)]
    fn export(handle: Out<IpcHandle>, event: Handle<Event>) -> Result {
        handle.set(IpcHandle { bytes: event.get()?.export()? })
    }

    #[export(cuIpcOpenEventHandle, cudaIpcOpenEventHandle)]
    fn import(event: Out<Handle<Event>>, handle: IpcHandle) -> Result {
        event.set_with(|| Ok(Event::open(handle.bytes)?.handle))
    }

    #[export(cuEventDestroy, cuEventDestroy_v2, cudaEventDestroy)]
    fn destroy(event: Handle<Event>) -> Result {
        event.remove()?.context.health.check()
    }

    #[export(cuEventRecordWithFlags, cudaEventRecordWithFlags; "_ptsz")]
    fn record_with_flags(event: Handle<Event>, stream: Handle<Stream>, flags: u32) -> Result {
        ensure(flags <= RECORD_EXTERNAL)?;
        Stream::named(stream)?.record(event.get()?, flags == RECORD_EXTERNAL)
    }

    #[export(cuEventRecord, cudaEventRecord; "_ptsz")]
    fn record(event: Handle<Event>, stream: Handle<Stream>) -> Result {
        record_with_flags(event, stream, 0)
    }

    #[export(cuStreamWaitEvent, cudaStreamWaitEvent; "_ptsz")]
    fn wait(stream: Handle<Stream>, event: Handle<Event>, flags: u32) -> Result {
        ensure(flags <= WAIT_EXTERNAL)?;
        Stream::named(stream)?.wait(event.get()?, flags == WAIT_EXTERNAL)
    }

    /// The event stands for the work of all the context's streams.
    #[export(cuCtxRecordEvent)]
    fn record_context(context: Handle<Context>, event: Handle<Event>) -> Result {
        let (context, event) = (Context::named(context)?, event.get()?);
        Code::INVALID_HANDLE.unless(event.context.id == context.id)?;
        capture::forbid_waiting_for(&context)?;
        event.record(&Stream::join_all(context));
        Ok(())
    }

    #[export(cuCtxWaitEvent)]
    fn wait_context(context: Handle<Context>, event: Handle<Event>) -> Result {
        let (context, event) = (Context::named(context)?, queried(event)?);
        capture::forbid_waiting_for(&context)?;
        Stream::hold_all(context, &event);
        Ok(())
    }

    #[export(cuEventQuery, cudaEventQuery)]
    fn query(event: Handle<Event>) -> Result {
        queried(event)?.query()
    }

    #[export(cuEventSynchronize, cudaEventSynchronize)]
    fn synchronize(event: Handle<Event>) -> Result {
        queried(event)?.synchronize()
    }

    #[export(cuEventElapsedTime, cuEventElapsedTime_v2, cudaEventElapsedTime)]
    fn elapsed(milliseconds: Out<f32>, start: Handle<Event>, end: Handle<Event>) -> Result {
        milliseconds.set_with(|| queried(end)?.milliseconds_since(&*queried(start)?))
    }
);
