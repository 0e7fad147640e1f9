//! Loops and branches on a flag in device memory.

use super::step::Step;
use super::{Recorder, Recording, active};
use crate::backend::Flag;
use crate::core::{Mode, Region, Stream};
use crate::{Error, ErrorKind, Result};

impl Recording {
    /// Runs what `body` records for as long as the flag is set.
    pub fn repeat_while(
        stream: &Stream,
        flag: Region<'_>,
        body: impl FnOnce(&Stream) -> Result<()>,
    ) -> Result<()> {
        recorded(stream, flag, |stream, recorder, at| {
            let body = recorder.body(stream, || body(stream))?;
            if !body.may_write(flag.allocation) {
                let message = "the loop could never end: its body does not write its condition";
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
            Ok(Step::While(at, body.steps))
        })
    }

    /// Runs what `then` records only if the flag is set.
    pub fn when(
        stream: &Stream,
        flag: Region<'_>,
        then: impl FnOnce(&Stream) -> Result<()>,
    ) -> Result<()> {
        recorded(stream, flag, |stream, recorder, at| {
            Ok(Step::If(at, [recorder.body(stream, || then(stream))?.steps, Vec::new()]))
        })
    }

    /// Runs what `arm` records for the flag's value.
    pub fn branch(
        stream: &Stream,
        flag: Region<'_>,
        mut arm: impl FnMut(&Stream, bool) -> Result<()>,
    ) -> Result<()> {
        recorded(stream, flag, |stream, recorder, at| {
            let mut record = |value| recorder.body(stream, || arm(stream, value));
            let (mut then, mut otherwise) = (record(true)?, record(false)?);
            // What outlives the second arm may lie where the first has a temporary.
            for survivor in &mut otherwise.survivors {
                (survivor.position, survivor.is_overwritten) = (then.steps.len(), false);
            }
            recorder.close(stream, &mut then, &otherwise.survivors)?;
            Ok(Step::If(at, [then.steps, otherwise.steps]))
        })
    }
}

/// Adds a step that tests the flag to the stream's recording, or else records it and replays it there.
///
/// # Panics
/// Unless the flag is one integer.
fn recorded(
    stream: &Stream,
    flag: Region<'_>,
    step: impl FnOnce(&Stream, &Recorder, Flag) -> Result<Step>,
) -> Result<()> {
    assert!(matches!(flag.bytes(), 1 | 2 | 4 | 8));
    flag.require_reachable_from(stream.context())?;
    let record = |stream: &Stream| {
        let recorder = stream.recorder().expect("it records");
        stream.declare(&[flag.using(Mode::Read)])?;
        let step = step(
            stream,
            recorder,
            Flag { address: flag.real_address(), bytes: flag.bytes(), unless: None },
        )?;
        recorder.add(&[], &[], [step])
    };
    if stream.is_recording() {
        return record(stream);
    }
    active::refuse_if_enclosing(stream)?;
    Recording::on(&Stream::recording(stream.context(), Some(stream))?, record)?.0.replay(stream)
}
