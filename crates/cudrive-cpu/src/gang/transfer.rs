//! Loads, stores and asynchronous copies, one lane at a time.

use super::mask::Bits;
use super::memory::{Place, Request, host_pointer};
use super::{Flow, Gang};
use crate::FaultKind;
use crate::code::{Access, Order};
use crate::memory::indivisible;

impl Gang<'_> {
    pub(super) fn load(&mut self, access: &Access, unused: u8) -> Flow {
        let (inst, size) = (self.inst(), access.ty.bits() as usize / 8);
        let request = Request::new(access, size * inst.outs.len(), false);
        let mut rows = smallvec::SmallVec::<[_; 4]>::from_elem([0; 32], inst.outs.len());
        for warp in Bits(self.active.warps) {
            let (lanes, addresses) =
                (self.active.lanes.0[warp], self.registers.row(inst.ins[0], warp));
            for index in Bits(lanes) {
                let lane = 32 * warp + index;
                let place =
                    self.place(lane, addresses[index].wrapping_add(access.offset as u64), request)?;
                let whole = place.indivisible(access, request.bytes).map(|address| {
                    // SAFETY: the place was checked for this size and alignment.
                    unsafe { indivisible::load(host_pointer(address), request.bytes) }
                });
                for (element, row) in rows.iter_mut().enumerate() {
                    row[index] = access.ty.extend(match whole {
                        Some(whole) => (whole >> (8 * element * size)) as u64,
                        None => self.get(lane, place, element * size, size),
                    });
                    if access.order != Order::Weak {
                        self.patience.observe(addresses[index], row[index]);
                    }
                    if self.check.is_some() && unused >> element & 1 == 0 {
                        let mark =
                            self.note_read(lane, place.plus(element * size), size, access.order)?;
                        let mark = mark.and_then(|mark| mark.on(access.ty.extend(mark.bits)));
                        self.check
                            .iter_mut()
                            .for_each(|check| check.marks.set(inst.outs[element], lane, mark));
                    }
                }
            }
            inst.outs
                .iter()
                .zip(&rows)
                .for_each(|(&slot, row)| self.registers.set_row(slot, warp, lanes, row));
        }
        Ok(())
    }

    pub(super) fn store(&mut self, access: &Access) -> Flow {
        let (inst, size) = (self.inst(), access.ty.bits() as usize / 8);
        let request = Request::new(access, size * (inst.ins.len() - 1), true);
        for warp in Bits(self.active.warps) {
            let rows: smallvec::SmallVec<[_; 5]> =
                inst.ins.iter().map(|&slot| self.registers.row(slot, warp)).collect();
            for index in Bits(self.active.lanes.0[warp]) {
                let lane = 32 * warp + index;
                let place =
                    self.place(lane, rows[0][index].wrapping_add(access.offset as u64), request)?;
                let (address, mut whole) = (place.indivisible(access, request.bytes), 0);
                for (element, row) in rows[1..].iter().enumerate() {
                    if let Some(check) = &self.check {
                        let (value, mark) = (
                            access.ty.truncate(row[index]),
                            check
                                .marks
                                .get(inst.ins[1 + element], lane)
                                .and_then(|mark| mark.on(access.ty.truncate(mark.bits))),
                        );
                        self.note_write(
                            lane,
                            place.plus(element * size),
                            size,
                            access.order,
                            value,
                            mark,
                        )?;
                    }
                    match address {
                        Some(_) => {
                            whole |=
                                u128::from(access.ty.truncate(row[index])) << (8 * element * size)
                        }
                        None => self.put(lane, place, element * size, size, row[index]),
                    }
                }
                if let Some(address) = address {
                    // SAFETY: the place was checked for this size and alignment.
                    unsafe { indivisible::store(host_pointer(address), request.bytes, whole) };
                }
            }
        }
        if access.order != Order::Weak {
            self.patience.progress();
        }
        Ok(())
    }

    pub(super) fn copy_async(&mut self, to: &Access, from: &Access, bytes: usize) -> Flow {
        let inst = self.inst();
        for warp in Bits(self.active.warps) {
            let [targets, sources, sizes] =
                [0, 1, 2].map(|operand| self.registers.row(inst.ins[operand], warp));
            for index in Bits(self.active.lanes.0[warp]) {
                let (lane, size, mut data) =
                    (32 * warp + index, sizes[index] as u32 as usize, [0; 16]);
                if size > bytes {
                    let what = format!("asked cp.async to read {size} bytes for a copy of {bytes}");
                    return Err(self.fault(FaultKind::IllegalOperation, lane, &what));
                }
                // Each word has its own mark, since a copy may take in padding.
                let mut marks = [None; 4];
                if size > 0 {
                    let source = sources[index].wrapping_add(from.offset as u64);
                    let request = Request { bytes: size, ..Request::new(from, bytes, false) };
                    if self.read_bytes(lane, source, request, &mut data[..size])?.is_some() {
                        let place = self.place(lane, source, request)?;
                        for (mark, at) in marks.iter_mut().zip((0..size).step_by(4)) {
                            *mark = self.note_read(
                                lane,
                                place.plus(at),
                                (size - at).min(4),
                                Order::Weak,
                            )?;
                        }
                    }
                }
                let target = targets[index].wrapping_add(to.offset as u64);
                let place =
                    self.write_bytes(lane, target, Request::new(to, bytes, true), &data[..bytes])?;
                if let (Some(check), Place::Shared(offset)) = (&mut self.storage.check, place) {
                    let piece = if marks.iter().any(Option::is_some) { 4 } else { bytes };
                    for (at, mark) in (offset..offset + bytes).step_by(piece).zip(marks) {
                        check.start_copy(lane, self.pc - 1, at..at + piece, mark);
                    }
                }
            }
        }
        Ok(())
    }
}
