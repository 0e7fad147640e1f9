//! Explains a refused access to global memory: why it was refused, and which buffer it was near.

use std::ops::Range;

use cudrive_ptx::wording::{self, NEAR, NULL_PAGES, describe_near};

use super::{BufferArgument, LaunchMemory};
use crate::fault::FaultKind;
use crate::memory::Block;
use crate::owner::Description;

impl LaunchMemory<'_> {
    /// Describes an access relative to the nearest argument, variable or buffer.
    pub fn describe(&self, given: u64, bytes: u64) -> String {
        let address = given.wrapping_add(self.program.machine.to_host(given));
        if let Some(description) = self.ask_owner(address, bytes) {
            return description.place;
        }
        let distance = |range: &Range<u64>| wording::distance(address, range);
        let heap = &self.program.machine.heap;
        if let Some((range, name)) = self.program.constant_near(address) {
            let name = format!("the constant `{name}`, {} bytes", range.end - range.start);
            return describe_near(address, bytes, &range, &name);
        } else if let Some(range) = heap.around(address) {
            return describe_near(
                address,
                bytes,
                &range,
                &format!("{} bytes from malloc", range.end - range.start),
            );
        }
        if let Some(place) = self.describe_wrapped(address) {
            return place;
        }
        let arguments = self.arguments.iter().filter(|argument| argument.address != 0);
        let arguments = arguments.map(|argument| (argument.range(), Some(argument)));
        let exports = self.exports.iter().map(|export| (export.range(), None));
        let granted = arguments.chain(exports).min_by_key(|(range, _)| distance(range));
        let around = [
            self.buffer(address),
            self.snapshot.at_or_below(address),
            self.snapshot.above(address),
        ];
        let buffers = around.into_iter().flatten().filter(|buffer| buffer.is_open);
        let buffer = buffers.min_by_key(|buffer| distance(&buffer.range())).filter(|buffer| {
            granted.as_ref().is_none_or(|(range, _)| {
                !buffer.range().contains(&range.start)
                    && distance(&buffer.range()) < distance(range)
            })
        });
        if let Some(owner) = self.program.machine.owner().filter(|_| !self.is_by_variable(address))
        {
            return owner.describe_stray(given);
        }
        match (buffer, granted) {
            (Some(buffer), _) if distance(&buffer.range()) < NEAR => {
                let name = match &buffer.name {
                    Some(name) => format!("the variable `{name}`, {} bytes", buffer.len()),
                    None => format!("a buffer of {} bytes that is not an argument", buffer.len()),
                };
                describe_near(address, bytes, &buffer.range(), &name)
            }
            (_, Some((range, argument))) if distance(&range) < NEAR => {
                let exported = || format!("an export of {} bytes", range.end - range.start);
                describe_near(address, bytes, &range, &argument.map_or_else(exported, name_of))
            }
            _ => wording::describe_far(given),
        }
    }

    /// Variables and the heap are described here, where all their names and blocks are known.
    fn ask_owner(&self, host: u64, bytes: u64) -> Option<Description> {
        let machine = &self.program.machine;
        machine
            .owner()
            .filter(|_| !self.is_by_variable(host) && !machine.is_in_heap(host))?
            .describe(host, bytes)
    }

    /// Whether a host address is in a variable, or in the gaps around one.
    fn is_by_variable(&self, host: u64) -> bool {
        let around =
            [self.buffer(host), self.snapshot.at_or_below(host), self.snapshot.above(host)];
        let mut variables = around.into_iter().flatten().filter(|it| it.name.is_some());
        self.program.constant_near(host).is_some()
            || variables
                .any(|it| wording::distance(host, &it.range()) <= Block::gap(it.len()) as u64)
    }

    /// Describes an address in no buffer as the result of an `unsigned` index that went below zero,
    /// if it can be one.
    fn describe_wrapped(&self, address: u64) -> Option<String> {
        let below =
            |it: &BufferArgument| wording::wrapped_index(address, &it.range(), it.element_size);
        let it =
            self.arguments.iter().filter(|it| below(it).is_some()).min_by_key(|it| below(it))?;
        let place = wording::describe_wrapped(address, &it.range(), it.element_size, &name_of(it));
        place.filter(|_| self.buffer(address).is_none())
    }

    /// Why an access that no region holds is refused, and where it lies.
    pub fn explain(&self, address: u64, bytes: u64, write: bool) -> (FaultKind, String) {
        let machine = &self.program.machine;
        if address < NULL_PAGES || address > NULL_PAGES.wrapping_neg() {
            let empty = self.arguments.iter().find(|argument| argument.bytes == 0);
            let place = wording::describe_null(address, empty.map(|it| it.position));
            return (FaultKind::NullPointer, place);
        }
        let host = address.wrapping_add(machine.to_host(address));
        if machine.heap.contains(host) && machine.heap.around(host).is_none() {
            return (
                FaultKind::FreedMemory,
                format!("address {address:#x}, which malloc does not have in use"),
            );
        }
        if let Some(Description { place, is_freed, is_in_padding }) = self.ask_owner(host, bytes) {
            let outside = if is_in_padding { FaultKind::InPadding } else { FaultKind::OutOfBounds };
            return (if is_freed { FaultKind::FreedMemory } else { outside }, place);
        }
        let dropped = match self.buffer(address) {
            _ if machine.owner().is_some() => None,
            Some(buffer) => (!buffer.is_open).then(|| buffer.range()),
            // The host may have reused a freed block's addresses for the gap beside an argument.
            None if self.arguments.iter().any(|argument| is_beside(address, argument)) => None,
            None => machine.space.lock().freed_at(address),
        };
        if let Some(range) = dropped.filter(|_| !machine.heap.contains(address)) {
            let name = format!("a buffer of {} bytes that was dropped", range.end - range.start);
            return (FaultKind::FreedMemory, describe_near(address, bytes, &range, &name));
        }
        let readable =
            write && self.region(host, false).is_some_and(|region| region.holds(host, bytes));
        (
            if readable { FaultKind::ReadOnly } else { FaultKind::OutOfBounds },
            self.describe(address, bytes),
        )
    }

    /// Advice on how to allow a refused access to a live buffer, unless it overran an argument.
    pub fn advice(&self, address: u64, write: bool) -> Option<&'static str> {
        let whole = self.snapshot.containing(address).filter(|buffer| buffer.is_open)?.range();
        let is_argument = self.arguments.iter().any(|it| whole.contains(&it.address));
        if is_argument || self.region(address, write).is_some() {
            None
        } else if self.region(address, false).is_some() {
            Some("`export_shared` lets kernels read, and `export` lets them write too")
        } else {
            Some(wording::EXPORT_ADVICE)
        }
    }
}

fn is_beside(address: u64, argument: &BufferArgument) -> bool {
    let (range, gap) = (argument.range(), Block::gap(argument.bytes) as u64);
    (range.start.saturating_sub(gap)..range.end.saturating_add(gap)).contains(&address)
}

fn name_of(argument: &BufferArgument) -> String {
    wording::name_argument(
        argument.position,
        argument.bytes,
        argument.element,
        argument.element_size,
    )
}
