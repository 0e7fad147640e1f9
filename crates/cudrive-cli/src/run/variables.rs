//! `--set`: gives a module's variables their contents before the launch.

use cudrive::{Module, ScalarType, Stream, VariableInfo};
use cudrive_program::internal::{Declared, lookup};

use super::argument::{Argument, InitialContents, Role};
use super::scalar::Scalar;
use crate::failure::{Failure, Result};

pub struct Setting<'a> {
    name: &'a str,
    contents: Contents,
}

enum Contents {
    Buffer(InitialContents),
    Scalar(Scalar),
}

pub fn parse_all(words: &[String]) -> Result<Vec<Setting<'_>>> {
    let place = |word, failure: Failure| failure.note(format!("in `--set {word}`"));
    words.iter().map(|word| Setting::parse(word).map_err(|it| place(word, it))).collect()
}

pub fn set_all(
    settings: &[Setting<'_>],
    module: &Module,
    stream: &Stream,
    seed: u64,
) -> Result<()> {
    // Each has a random sequence of its own, which no argument has.
    settings.iter().zip(0_u64..).try_for_each(|(setting, index)| {
        let done = setting.set(module, stream, seed.rotate_left(32) ^ !index);
        done.map_err(|failure| failure.note(format!("in `--set {}`", setting.name)))
    })
}

impl<'a> Setting<'a> {
    fn parse(word: &'a str) -> Result<Self> {
        let usage = || failure!("write it like weights=w.npy, table=iota:f32:16 or count=i32:5");
        let (name, value) = word.split_once('=').ok_or_else(usage)?;
        let contents = match Argument::parse(value)? {
            Argument::Buffer(contents, Role::Input) => Contents::Buffer(contents),
            Argument::Typed(scalar) => Contents::Scalar(scalar),
            _ => return Err(usage()),
        };
        Ok(Self { name, contents })
    }

    fn set(&self, module: &Module, stream: &Stream, seed: u64) -> Result<()> {
        match &self.contents {
            Contents::Scalar(scalar) => self.upload(module, stream, scalar.contents()),
            Contents::Buffer(contents) => {
                let array = contents.make(seed)?;
                self.upload(module, stream, (Some(array.layout.element), array.values()))
            }
        }
    }

    fn upload(
        &self,
        module: &Module,
        stream: &Stream,
        (element, bytes): (Option<ScalarType>, &[u8]),
    ) -> Result<()> {
        let (name, mut variable) = (self.name, module.variable::<u8>(self.name)?);
        let info: &VariableInfo = lookup::find(module.programs(), name)?;
        if let (Some(given), &(Declared::Scalar(wanted) | Declared::Vector(wanted, _))) =
            (element, info.declared())
            && given != wanted
            && (given.is_float() || wanted.is_float() || given.size() != wanted.size())
        {
            return Err(failure!("`{name}` holds {wanted}, and {given} was given"));
        }
        if bytes.len() != variable.len() {
            let of = element.map_or(String::new(), |it| format!(" of {it}"));
            return Err(failure!(
                "`{name}` has {} bytes, and {} bytes{of} were given",
                variable.len(),
                bytes.len()
            ));
        }
        Ok(stream.upload_into(bytes, &mut variable)?)
    }
}
