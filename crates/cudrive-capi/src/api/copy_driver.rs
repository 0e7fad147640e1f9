//! The driver's copies, and the batches that both interfaces have.

use super::copy::{self, flat, issue};
use crate::abi::constants::copy_kind::{DEFAULT, DEVICE_TO_DEVICE, DEVICE_TO_HOST, HOST_TO_DEVICE};
use crate::abi::constants::source_order;
use crate::abi::structs::{BatchedCopy, Copy2D, Copy3D, CopyAttributes};
use crate::abi::{Handle, In, Out, Pointer, Result, ensure, entry_points};
use crate::context::Context;
use crate::image::Array;
use crate::stream::Stream;
use crate::work::{Copy, End, Side};

/// A place in the first row of an array.
fn at(array: Handle<Array>, offset: usize) -> Result<End> {
    Ok(End::array(array.get()?, offset, 0))
}

/// Makes one copy of a batch. A source that is not read in the stream's order is read during the call.
fn issue_batched(
    order: u32,
    stream: Handle<Stream>,
    copy: impl FnOnce() -> Result<Copy>,
) -> Result {
    ensure((source_order::STREAM..=source_order::ANY).contains(&order))?;
    issue(Some(stream), || {
        let mut copy = copy()?;
        if order == source_order::DURING_API_CALL {
            copy.stage();
        }
        Ok(copy)
    })
}

entry_points!(
    #[export(cuMemcpy; "_ptds")]
    fn any(to: Pointer, from: Pointer, bytes: usize) -> Result {
        issue(None, || flat(to, from, bytes, DEFAULT))
    }

    #[export(cuMemcpyAsync; "_ptsz")]
    fn any_async(to: Pointer, from: Pointer, bytes: usize, stream: Handle<Stream>) -> Result {
        issue(Some(stream), || flat(to, from, bytes, DEFAULT))
    }

    #[export(cuMemcpyHtoD_v2; "_ptds")]
    fn upload(to: Pointer, from: Pointer, bytes: usize) -> Result {
        issue(None, || flat(to, from, bytes, HOST_TO_DEVICE))
    }

    #[export(cuMemcpyHtoDAsync_v2; "_ptsz")]
    fn upload_async(to: Pointer, from: Pointer, bytes: usize, stream: Handle<Stream>) -> Result {
        issue(Some(stream), || flat(to, from, bytes, HOST_TO_DEVICE))
    }

    #[export(cuMemcpyDtoH_v2; "_ptds")]
    fn download(to: Pointer, from: Pointer, bytes: usize) -> Result {
        issue(None, || flat(to, from, bytes, DEVICE_TO_HOST))
    }

    #[export(cuMemcpyDtoHAsync_v2; "_ptsz")]
    fn download_async(to: Pointer, from: Pointer, bytes: usize, stream: Handle<Stream>) -> Result {
        issue(Some(stream), || flat(to, from, bytes, DEVICE_TO_HOST))
    }

    #[export(cuMemcpyDtoD_v2; "_ptds")]
    fn on_device(to: Pointer, from: Pointer, bytes: usize) -> Result {
        issue(None, || flat(to, from, bytes, DEVICE_TO_DEVICE))
    }

    #[export(cuMemcpyDtoDAsync_v2; "_ptsz")]
    fn on_device_async(to: Pointer, from: Pointer, bytes: usize, stream: Handle<Stream>) -> Result {
        issue(Some(stream), || flat(to, from, bytes, DEVICE_TO_DEVICE))
    }

    #[export(cuMemcpyPeer; "_ptds")]
    fn between_contexts(
        to: Pointer,
        to_context: Handle<Context>,
        from: Pointer,
        from_context: Handle<Context>,
        bytes: usize,
    ) -> Result {
        issue(None, || {
            to_context
                .get()
                .and(from_context.get())
                .and_then(|_| flat(to, from, bytes, DEVICE_TO_DEVICE))
        })
    }

    #[export(cuMemcpyPeerAsync; "_ptsz")]
    fn between_contexts_async(
        to: Pointer,
        to_context: Handle<Context>,
        from: Pointer,
        from_context: Handle<Context>,
        bytes: usize,
        stream: Handle<Stream>,
    ) -> Result {
        issue(Some(stream), || {
            to_context
                .get()
                .and(from_context.get())
                .and_then(|_| flat(to, from, bytes, DEVICE_TO_DEVICE))
        })
    }

    #[export(cuMemcpyHtoA_v2; "_ptds")]
    fn host_to_array(to: Handle<Array>, offset: usize, from: Pointer, bytes: usize) -> Result {
        issue(None, || Copy::flat(at(to, offset)?, End::flat(from, Side::Host), bytes))
    }

    #[export(cuMemcpyHtoAAsync_v2; "_ptsz")]
    fn host_to_array_async(
        to: Handle<Array>,
        offset: usize,
        from: Pointer,
        bytes: usize,
        stream: Handle<Stream>,
    ) -> Result {
        issue(Some(stream), || Copy::flat(at(to, offset)?, End::flat(from, Side::Host), bytes))
    }

    #[export(cuMemcpyDtoA_v2; "_ptds")]
    fn device_to_array(to: Handle<Array>, offset: usize, from: Pointer, bytes: usize) -> Result {
        issue(None, || Copy::flat(at(to, offset)?, End::flat(from, Side::Device), bytes))
    }

    #[export(cuMemcpyAtoH_v2; "_ptds")]
    fn array_to_host(to: Pointer, from: Handle<Array>, offset: usize, bytes: usize) -> Result {
        issue(None, || Copy::flat(End::flat(to, Side::Host), at(from, offset)?, bytes))
    }

    #[export(cuMemcpyAtoHAsync_v2; "_ptsz")]
    fn array_to_host_async(
        to: Pointer,
        from: Handle<Array>,
        offset: usize,
        bytes: usize,
        stream: Handle<Stream>,
    ) -> Result {
        issue(Some(stream), || Copy::flat(End::flat(to, Side::Host), at(from, offset)?, bytes))
    }

    #[export(cuMemcpyAtoD_v2; "_ptds")]
    fn array_to_device(to: Pointer, from: Handle<Array>, offset: usize, bytes: usize) -> Result {
        issue(None, || Copy::flat(End::flat(to, Side::Device), at(from, offset)?, bytes))
    }

    #[export(cuMemcpyAtoA_v2; "_ptds")]
    fn between_arrays(
        to: Handle<Array>,
        to_offset: usize,
        from: Handle<Array>,
        from_offset: usize,
        bytes: usize,
    ) -> Result {
        issue(None, || Copy::flat(at(to, to_offset)?, at(from, from_offset)?, bytes))
    }

    #[export(cuMemcpy2D_v2, cuMemcpy2DUnaligned_v2; "_ptds")]
    fn rows(description: In<Copy2D>) -> Result {
        issue(None, || copy::of_driver_2d(description.get()?))
    }

    #[export(cuMemcpy2DAsync_v2; "_ptsz")]
    fn rows_async(description: In<Copy2D>, stream: Handle<Stream>) -> Result {
        issue(Some(stream), || copy::of_driver_2d(description.get()?))
    }

    #[export(cuMemcpy3D_v2, cuMemcpy3DPeer; "_ptds")]
    fn slices(description: In<Copy3D>) -> Result {
        issue(None, || copy::of_driver(description.get()?))
    }

    #[export(cuMemcpy3DAsync_v2, cuMemcpy3DPeerAsync; "_ptsz")]
    fn slices_async(description: In<Copy3D>, stream: Handle<Stream>) -> Result {
        issue(Some(stream), || copy::of_driver(description.get()?))
    }

    /// Each set of attributes is for the copies from its index up to the next one's.
    #[export(cuMemcpyBatchAsync_v2, cudaMemcpyBatchAsync; "_ptsz")]
    fn batch(
        targets: In<Pointer>,
        sources: In<Pointer>,
        sizes: In<usize>,
        count: usize,
        attributes: In<CopyAttributes>,
        firsts: In<usize>,
        attribute_count: usize,
        stream: Handle<Stream>,
    ) -> Result {
        let firsts = firsts.list(attribute_count)?;
        ensure(firsts.first() == Some(&0) && firsts.is_sorted())?;
        (0..count).try_for_each(|index| {
            let order =
                attributes.at(firsts.partition_point(|&first| first <= index) - 1)?.source_order;
            issue_batched(order, stream, || {
                flat(targets.at(index)?, sources.at(index)?, sizes.at(index)?, DEFAULT)
            })
        })
    }

    /// It does not say which copy failed, which the index `SIZE_MAX` stands for.
    #[export(cuMemcpyBatchAsync; "_ptsz")]
    fn batch_with_index(
        targets: In<Pointer>,
        sources: In<Pointer>,
        sizes: In<usize>,
        count: usize,
        attributes: In<CopyAttributes>,
        firsts: In<usize>,
        attribute_count: usize,
        failed: Out<usize>,
        stream: Handle<Stream>,
    ) -> Result {
        failed.offer(usize::MAX);
        batch(targets, sources, sizes, count, attributes, firsts, attribute_count, stream)
    }

    #[export(cuMemcpy3DBatchAsync_v2, cudaMemcpy3DBatchAsync; "_ptsz")]
    fn batch_of_slices(
        count: usize,
        copies: In<BatchedCopy>,
        flags: u64,
        stream: Handle<Stream>,
    ) -> Result {
        ensure(flags == 0)?;
        copies
            .list(count)?
            .into_iter()
            .try_for_each(|it| issue_batched(it.source_order, stream, || copy::of_batched(it)))
    }

    #[export(cuMemcpy3DBatchAsync; "_ptsz")]
    fn batch_of_slices_with_index(
        count: usize,
        copies: In<BatchedCopy>,
        failed: Out<usize>,
        flags: u64,
        stream: Handle<Stream>,
    ) -> Result {
        failed.offer(usize::MAX);
        batch_of_slices(count, copies, flags, stream)
    }
);
