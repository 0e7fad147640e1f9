//! Ordering against all the streams of a context at once. None of this makes the host wait.

use std::sync::Arc;

use super::Stream;
use crate::abi::Handle;
use crate::context::{Context, Queue};
use crate::event::Event;

fn streams_of(context: &Context) -> impl Iterator<Item = Arc<Stream>> {
    Handle::<Stream>::all().into_iter().filter(|it| it.context().id == context.id)
}

impl Stream {
    /// A new queue that waits for the work that they have now.
    pub fn join_all(context: Arc<Context>) -> Queue {
        let joined = Queue::new(context, false);
        for stream in streams_of(&joined.context).filter(|it| it.queue.is_busy()) {
            joined.wait_for(&stream.queue.record());
        }
        joined
    }

    /// Makes their later work wait for an event.
    pub fn hold_all(context: Arc<Context>, event: &Event) {
        // The legacy stream may not have been made yet. It holds back the blocking streams that are made later.
        Stream::legacy(context.clone());
        streams_of(&context).for_each(|stream| event.hold_back(&stream.queue));
    }
}
