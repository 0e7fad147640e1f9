//! Streams, their attributes, their callbacks, and their operations on words of memory.

use crate::abi::constants::launch_attribute::*;
use crate::abi::constants::value_operation::*;
use crate::abi::structs::{AttributeValue, ValueOperation};
use crate::abi::{Code, Handle, In, Out, Plain, Result, ensure, entry_points};
use crate::context::Context;
use crate::stream::Stream;
use crate::work::{Values, Work};

/// It is given the stream, the status, and the program's own argument.
type Callback = Option<extern "C" fn(u64, u32, u64)>;

fn check_attribute(id: u32) -> Result {
    ensure(matches!(
        id,
        ACCESS_POLICY_WINDOW
            | SYNCHRONIZATION_POLICY
            | PRIORITY
            | MEM_SYNC_DOMAIN_MAP
            | MEM_SYNC_DOMAIN
    ))
}

fn submit_value(stream: Handle<Stream>, kind: u32, address: u64, value: u64, flags: u32) -> Result {
    let operation = ValueOperation { kind, address, value, flags, ..Plain::zeroed() };
    Stream::named(stream)?.submit(Work::Values(Values::new(vec![operation])?))
}

entry_points!(
    #[export(cuStreamCreateWithPriority, cudaStreamCreateWithPriority)]
    fn create_with_priority(stream: Out<Handle<Stream>>, flags: u32, priority: i32) -> Result {
        stream.set_with(|| Ok(Stream::create(flags, priority)?.handle))
    }

    #[export(cuStreamCreate, cudaStreamCreateWithFlags)]
    fn create_with_flags(stream: Out<Handle<Stream>>, flags: u32) -> Result {
        create_with_priority(stream, flags, 0)
    }

    #[export(cudaStreamCreate)]
    fn create(stream: Out<Handle<Stream>>) -> Result {
        create_with_priority(stream, 0, 0)
    }

    #[export(cuStreamDestroy, cuStreamDestroy_v2, cudaStreamDestroy)]
    fn destroy(stream: Handle<Stream>) -> Result {
        let stream = stream.get()?;
        stream.destroy()?;
        stream.context().health.check()
    }

    #[export(cuStreamSynchronize, cudaStreamSynchronize; "_ptsz")]
    fn synchronize(stream: Handle<Stream>) -> Result {
        Stream::named(stream)?.synchronize()
    }

    #[export(cuStreamQuery, cudaStreamQuery; "_ptsz")]
    fn query(stream: Handle<Stream>) -> Result {
        Stream::named(stream)?.query()
    }

    #[export(cuStreamAddCallback, cudaStreamAddCallback; "_ptsz")]
    fn add_callback(stream: Handle<Stream>, callback: Callback, data: u64, flags: u32) -> Result {
        let callback = callback.filter(|_| flags == 0).ok_or(Code::INVALID_VALUE)?;
        Stream::named(stream)?.add_callback(move |status| callback(stream.0, status.0, data))
    }

    #[export(cuStreamGetPriority, cudaStreamGetPriority; "_ptsz")]
    fn priority(stream: Handle<Stream>, priority: Out<i32>) -> Result {
        priority.set(Stream::named(stream)?.priority)
    }

    #[export(cuStreamGetFlags, cudaStreamGetFlags; "_ptsz")]
    fn flags(stream: Handle<Stream>, flags: Out<u32>) -> Result {
        flags.set(Stream::named(stream)?.flags())
    }

    #[export(cuStreamGetId, cudaStreamGetId; "_ptsz")]
    fn id(stream: Handle<Stream>, id: Out<u64>) -> Result {
        id.set(Stream::named(stream)?.handle.0)
    }

    #[export(cuStreamGetDevice, cudaStreamGetDevice; "_ptsz")]
    fn device(stream: Handle<Stream>, device: Out<i32>) -> Result {
        Stream::named(stream)?;
        device.set(0)
    }

    #[export(cuStreamGetCtx; "_ptsz")]
    fn context(stream: Handle<Stream>, context: Out<Handle<Context>>) -> Result {
        context.set(Stream::named(stream)?.context().handle)
    }

    #[export(cuStreamGetCtx_v2; "_ptsz")]
    fn contexts(
        stream: Handle<Stream>,
        context: Out<Handle<Context>>,
        green_context: Out<u64>,
    ) -> Result {
        context.offer(Stream::named(stream)?.context().handle);
        green_context.offer(0);
        Ok(())
    }

    #[export(cuStreamGetAttribute, cudaStreamGetAttribute; "_ptsz")]
    fn attribute(stream: Handle<Stream>, id: u32, value: Out<AttributeValue>) -> Result {
        let stream = Stream::named(stream)?;
        check_attribute(id)?;
        value.set(if id == PRIORITY {
            AttributeValue::of(stream.priority)
        } else {
            stream.attributes.lock().get(id)
        })
    }

    #[export(cuStreamSetAttribute, cudaStreamSetAttribute; "_ptsz")]
    fn set_attribute(stream: Handle<Stream>, id: u32, value: In<AttributeValue>) -> Result {
        check_attribute(id)?;
        Stream::named(stream)?.attributes.lock().set(id, value.get()?)
    }

    #[export(cuStreamCopyAttributes, cudaStreamCopyAttributes; "_ptsz")]
    fn copy_attributes(to: Handle<Stream>, from: Handle<Stream>) -> Result {
        let attributes = Stream::named(from)?.attributes.lock().clone();
        *Stream::named(to)?.attributes.lock() = attributes;
        Ok(())
    }

    #[export(cuStreamWaitValue32, cuStreamWaitValue32_v2; "_ptsz")]
    fn wait_32(stream: Handle<Stream>, address: u64, value: u32, flags: u32) -> Result {
        submit_value(stream, WAIT_VALUE_32, address, value.into(), flags)
    }

    #[export(cuStreamWaitValue64, cuStreamWaitValue64_v2; "_ptsz")]
    fn wait_64(stream: Handle<Stream>, address: u64, value: u64, flags: u32) -> Result {
        submit_value(stream, WAIT_VALUE_64, address, value, flags)
    }

    #[export(cuStreamWriteValue32, cuStreamWriteValue32_v2; "_ptsz")]
    fn write_32(stream: Handle<Stream>, address: u64, value: u32, flags: u32) -> Result {
        submit_value(stream, WRITE_VALUE_32, address, value.into(), flags)
    }

    #[export(cuStreamWriteValue64, cuStreamWriteValue64_v2; "_ptsz")]
    fn write_64(stream: Handle<Stream>, address: u64, value: u64, flags: u32) -> Result {
        submit_value(stream, WRITE_VALUE_64, address, value, flags)
    }

    #[export(cuStreamBatchMemOp, cuStreamBatchMemOp_v2; "_ptsz")]
    fn value_batch(
        stream: Handle<Stream>,
        count: u32,
        operations: In<ValueOperation>,
        flags: u32,
    ) -> Result {
        ensure(flags == 0)?;
        Stream::named(stream)?.submit(Work::Values(Values::new(operations.list(count as usize)?)?))
    }
);
