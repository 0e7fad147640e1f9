//! Giving a device up after its thread has panicked.
//!
//! What the thread knew of its work cannot be trusted then. So the device counts as lost, every task
//! that it had taken on fails, and the thread goes on only to send later ones elsewhere.

use super::{Driver, Message};
use crate::engine::{Job, Piece, Ranked};
use crate::{Error, ErrorKind};

impl Driver<'_> {
    #[cold]
    pub(super) fn recover(&mut self, panic: &Error) {
        let message = format!("device {} is lost, with all that only it held", self.index);
        self.set_lost(Error::new(ErrorKind::Panicked, message).note(panic));
        let loss = self.port.loss();
        // Once its tasks have failed, the memory that this work touches may be gone.
        self.lanes.reset();
        self.copiers.wait();

        let mut pieces = self.residents();
        self.abandon_memory(&loss);
        // No piece is valid here any more, so no more downloads will be asked for.
        pieces.append(&mut self.downloads);
        while let Some(message) = self.port.inbox.pop() {
            match message {
                Message::Task(job) => self.queue.push(Ranked(job)),
                Message::Download(piece) => pieces.push(piece),
                Message::Landed(landing) => pieces.push(landing.piece),
                Message::Look => {}
            }
        }
        pieces.iter().for_each(|piece| self.cancel_transfers(piece));

        (self.staged, self.sprint) = Default::default();
        let is_ours = |job: &&Job| job.driver() == Some(self.index) && !job.is_done();
        let taken: Vec<_> =
            self.engine.program.lock().window.iter().filter(is_ours).cloned().collect();
        for job in taken {
            let error = loss.clone().with_task(job.name());
            match job.is_released() {
                true => self.engine.conclude(&job, Err(error), &mut self.ready),
                false => self.engine.abandon(&job, error, &mut self.ready),
            }
        }
        self.ready.retain(|job| !job.is_done());
        self.queue.retain(|queued| !queued.0.is_done());
    }

    /// Ends this device's part in the piece, and wakes those who waited for it.
    fn cancel_transfers(&mut self, piece: &Piece) {
        let mut state = piece.lock();
        let _replica = std::mem::take(state.replica(self.index));
        let _writer = state.writer.take_if(|writer| writer.driver() == Some(self.index));
        state.is_downloading &= state.download_source != self.index;
        let waiters = state.take_waiters();
        drop(state);
        self.engine.wake(waiters, &mut self.ready);
    }
}
