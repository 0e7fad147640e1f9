//! `--set`: gives a module's variables their contents before the launch.

use cudrive::{Module, Stream, VariableInfo};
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
    Number(String),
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
        let usage = || failure!("write it like weights=w.npy, table=iota:f32:16 or count=5");
        let (name, value) = word.split_once('=').ok_or_else(usage)?;
        let contents = match Argument::parse(value)? {
            Argument::Buffer(contents, Role::Input) => Contents::Buffer(contents),
            Argument::Typed(scalar) => Contents::Scalar(scalar),
            Argument::Number(text) => Contents::Number(text),
            _ => return Err(usage()),
        };
        Ok(Self { name, contents })
    }

    fn set(&self, module: &Module, stream: &Stream, seed: u64) -> Result<()> {
        let name = self.name;
        let wanted = match lookup::find::<VariableInfo>(module.programs(), name)?.declared() {
            &(Declared::Scalar(wanted) | Declared::Vector(wanted, _)) => Some(wanted),
            _ => None,
        };
        let (array, number);
        let (given, bytes) = match &self.contents {
            Contents::Scalar(scalar) => scalar.contents(),
            Contents::Number(text) => {
                let unknown =
                    || failure!("the type of `{name}` is not known: state one, as in i32:{text}");
                number = Scalar::of_type(wanted.ok_or_else(unknown)?, text)?;
                number.contents()
            }
            Contents::Buffer(contents) => {
                array = contents.make(seed)?;
                (Some(array.layout.element), array.values())
            }
        };
        let types = wanted.zip(given);
        if let Some((wanted, given)) = types.filter(|&(wanted, given)| !wanted.is_alike(given)) {
            return Err(failure!("`{name}` holds {wanted}, and {given} was given"));
        }
        // Too few bytes may be of too narrow a type, unless the types have been compared.
        let mut variable = module.variable::<u8>(name)?;
        if bytes.len() > variable.len() || (bytes.len() < variable.len() && types.is_none()) {
            return Err(failure!(
                "`{name}` has {} bytes, and {} were given",
                variable.len(),
                bytes.len()
            ));
        }
        Ok(stream.upload_into(bytes, variable.slice_mut(..bytes.len())?)?)
    }
}
