//! What ranks say to each other, and its bytes.

use cudrive_tasks::{Error, ErrorKind, Result};

use crate::agreement::Mark;

const KINDS: [ErrorKind; 8] = {
    use ErrorKind::*;
    [System, InvalidInput, NoWorker, OutOfMemory, TaskFailed, Panicked, Dependency, DeviceLost]
};
const ORIGIN: &str = "this happened on rank ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topic {
    /// A value, whose elements are the body.
    Value,
    /// A value, whose elements wait to be pulled.
    Offer,
    /// A value's length alone.
    Length,
    /// The failure that spoiled a value.
    Spoiled,
    /// The receiver has room for an offer's elements.
    Pull,
    /// The receiver needs nothing more of an export that is held.
    Thanks,
    /// Asks for the outcome of the task whose step is the subject.
    Question,
    Answer,
    /// How far the sender is.
    Beacon,
    /// One rank's word at a meeting of all.
    Letter,
    /// The cluster cannot go on.
    Broken,
}

/// A body, and then five words.
pub(crate) struct Note {
    pub topic: Topic,
    pub mark: Mark,
    /// The data's id, for a value.
    pub subject: u64,
    /// A value's size in bytes.
    pub len: usize,
    /// Its sender holds the value until the receiver replies.
    pub is_held: bool,
    pub body: Vec<u8>,
}

impl Note {
    pub const TRAILER: usize = size_of::<[u64; 5]>();

    pub fn new(topic: Topic, mark: Mark, subject: u64, body: Vec<u8>) -> Self {
        Self { topic, mark, subject, len: 0, is_held: false, body }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        let Self { topic, mark, subject, len, is_held, mut body } = self;
        let words = [
            (topic as u64) << 1 | u64::from(is_held),
            mark.count,
            mark.digest,
            subject,
            len as u64,
        ];
        body.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
        body
    }

    pub fn from_bytes(mut body: Vec<u8>) -> Option<Self> {
        use Topic::*;
        let end = body.len().checked_sub(Self::TRAILER)?;
        let words: [[u8; 8]; 5] = body[end..].as_chunks::<8>().0.try_into().ok()?;
        let [head, count, digest, subject, len] = words.map(u64::from_le_bytes);
        let topics =
            [Value, Offer, Length, Spoiled, Pull, Thanks, Question, Answer, Beacon, Letter, Broken];
        let topic = topics.into_iter().find(|&it| it as u64 == head >> 1)?;
        body.truncate(end);
        let (mark, is_held) = (Mark { count, digest }, head & 1 == 1);
        Some(Self { topic, mark, subject, len: len as usize, is_held, body })
    }
}

/// Success is no bytes. An error keeps its kind, its origin, its task and its message, which gains its
/// `rank` unless it has come from another rank already.
pub(crate) fn encode(outcome: Result<(), &Error>, rank: Option<usize>) -> Vec<u8> {
    let Err(error) = outcome else { return Vec::new() };
    let mut message = error.to_string();
    if let Some(rank) = rank.filter(|_| !message.contains(ORIGIN)) {
        message = format!("{message}\n  {ORIGIN}{rank}");
    }
    let kind = KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0) as u8;
    let task = error.task().unwrap_or_default();
    let words = [error.origin().unwrap_or(0), task.len() as u64].map(u64::to_le_bytes);
    [&[kind][..], words.as_flattened(), task.as_bytes(), message.as_bytes()].concat()
}

pub(crate) fn decode(bytes: &[u8]) -> Result<()> {
    let Some((&kind, rest)) = bytes.split_first() else { return Ok(()) };
    let read = || {
        let (origin, rest) = rest.split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let (task, message) = rest.split_at_checked(u64::from_le_bytes(*len) as usize)?;
        let error = Error::new(*KINDS.get(usize::from(kind))?, String::from_utf8_lossy(message));
        let error = match u64::from_le_bytes(*origin) {
            0 => error,
            origin => error.or_origin(origin),
        };
        Some(if task.is_empty() { error } else { error.with_task(String::from_utf8_lossy(task)) })
    };
    Err(read().unwrap_or_else(garbled))
}

#[cold]
pub(crate) fn garbled() -> Error {
    Error::new(ErrorKind::System, "a message makes no sense: do all ranks run the same build?")
}
