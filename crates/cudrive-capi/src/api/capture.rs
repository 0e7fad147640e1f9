//! Stream capture.

use super::graph::dependencies;
use crate::abi::constants::{capture_mode, capture_status, stream_flag};
use crate::abi::structs::EdgeData;
use crate::abi::{Code, Handle, In, Out, Result, ensure, entry_points};
use crate::graph::{Graph, Node};
use crate::stream::{Stream, capture};

type Nodes = In<Handle<Node>>;

entry_points!(
    #[export(cuStreamBeginCapture_v2, cudaStreamBeginCapture; "_ptsz")]
    fn begin(stream: Handle<Stream>, mode: u32) -> Result {
        Stream::named(stream)?.begin_capture(None, &[], mode)
    }

    #[export(cuStreamBeginCapture; "_ptsz")]
    fn begin_globally(stream: Handle<Stream>) -> Result {
        begin(stream, capture_mode::GLOBAL)
    }

    #[export(cuStreamBeginCaptureToGraph, cudaStreamBeginCaptureToGraph; "_ptsz")]
    fn begin_in(
        stream: Handle<Stream>,
        graph: Handle<Graph>,
        after: Nodes,
        data: In<EdgeData>,
        count: usize,
        mode: u32,
    ) -> Result {
        Stream::named(stream)?.begin_capture(
            Some(graph.get()?),
            &dependencies(after, data, count)?,
            mode,
        )
    }

    #[export(cuStreamEndCapture, cudaStreamEndCapture; "_ptsz")]
    fn end(stream: Handle<Stream>, graph: Out<Handle<Graph>>) -> Result {
        let ended = Stream::named(stream)?.end_capture();
        graph.offer(ended.unwrap_or(Handle::NULL));
        ended.map(drop)
    }

    #[export(cuThreadExchangeStreamCaptureMode, cudaThreadExchangeStreamCaptureMode)]
    fn exchange_mode(mode: Out<u32>) -> Result {
        mode.set(capture::exchange_thread_mode(mode.get()?)?)
    }

    #[export(cuStreamGetCaptureInfo_v3, cudaStreamGetCaptureInfo; "_ptsz")]
    fn information(
        stream: Handle<Stream>,
        status: Out<u32>,
        id: Out<u64>,
        graph: Out<Handle<Graph>>,
        after: Out<Nodes>,
        data: Out<In<EdgeData>>,
        count: Out<usize>,
    ) -> Result {
        let Some((capture, frontier)) = Stream::named(stream)?.capture_state()? else {
            return status.set(capture_status::NONE);
        };
        if capture.is_invalid() {
            return status.set(capture_status::INVALIDATED);
        }
        Code::LOSSY_QUERY.unless(!frontier.has_data || after.is_null() || !data.is_null())?;
        id.offer(capture.id);
        graph.offer(capture.graph.handle);
        after.offer(frontier.nodes);
        data.offer(frontier.data);
        count.offer(frontier.count);
        status.set(capture_status::ACTIVE)
    }

    #[export(cuStreamGetCaptureInfo_v2; "_ptsz")]
    fn information_without_data(
        stream: Handle<Stream>,
        status: Out<u32>,
        id: Out<u64>,
        graph: Out<Handle<Graph>>,
        after: Out<Nodes>,
        count: Out<usize>,
    ) -> Result {
        information(stream, status, id, graph, after, Out::NULL, count)
    }

    #[export(cuStreamGetCaptureInfo; "_ptsz")]
    fn status_and_id(stream: Handle<Stream>, status: Out<u32>, id: Out<u64>) -> Result {
        information(stream, status, id, Out::NULL, Out::NULL, Out::NULL, Out::NULL)
    }

    #[export(cuStreamIsCapturing, cudaStreamIsCapturing; "_ptsz")]
    fn status_alone(stream: Handle<Stream>, status: Out<u32>) -> Result {
        status_and_id(stream, status, Out::NULL)
    }

    #[export(cuStreamUpdateCaptureDependencies_v2, cudaStreamUpdateCaptureDependencies; "_ptsz")]
    fn update(
        stream: Handle<Stream>,
        after: Nodes,
        data: In<EdgeData>,
        count: usize,
        flags: u32,
    ) -> Result {
        ensure(flags <= stream_flag::SET_CAPTURE_DEPENDENCIES)?;
        Stream::named(stream)?.update_dependencies(&dependencies(after, data, count)?, flags != 0)
    }

    #[export(cuStreamUpdateCaptureDependencies; "_ptsz")]
    fn update_without_data(
        stream: Handle<Stream>,
        after: Nodes,
        count: usize,
        flags: u32,
    ) -> Result {
        update(stream, after, In::NULL, count, flags)
    }
);
