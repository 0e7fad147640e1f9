//! Keeps a local variable in registers if only whole loads and stores at constant offsets reach it. That is
//! so for most parameters of calls, and lets an address be followed through them.

use std::collections::BTreeMap;

use cudrive_ptx::Space;

use crate::allowed::size_of_type;
use crate::ir::{Base, Effect, Inst, Item, Kernel, Operand, Reg, VarId, move_op};

/// A load or store of a variable, each of whose elements is a `mov`.
struct Transfer<'a> {
    variable: VarId,
    offset: i64,
    bytes: u32,
    elements: &'a [Operand],
    is_store: bool,
}

impl<'a> Transfer<'a> {
    fn of(inst: &'a Inst) -> Option<Self> {
        let (address, value, is_store) = match (inst.opcode(), &inst.operands[..]) {
            ("ld", [value, address]) => (address, value, false),
            ("st", [address, value]) => (address, value, true),
            _ => return None,
        };
        let &Operand::Address(Base::Variable(variable), offset) = address else { return None };
        let words: Vec<_> = inst.modifiers().filter(|word| *word != "local").collect();
        let (count, bytes) = match words[..] {
            [ty] => (1, size_of_type(ty)?),
            [vector @ ("v2" | "v4"), ty] => (vector[1..].parse().ok()?, size_of_type(ty)?),
            _ => return None,
        };
        let fits = |element: &Operand| match element {
            Operand::Reg(reg) => u32::from(reg.bits) == bytes * 8,
            // A float constant would be converted to the store's type.
            _ => is_store && element.integer().is_some(),
        };
        let elements = value.elements();
        (bytes > 1 && elements.len() == count && elements.iter().all(fits)).then_some(Self {
            variable,
            offset,
            bytes,
            elements,
            is_store,
        })
    }

    fn offsets(&self) -> impl Iterator<Item = i64> + use<> {
        let (first, bytes) = (self.offset, i64::from(self.bytes));
        (0..self.elements.len() as i64).map(move |index| first.saturating_add(index * bytes))
    }
}

/// The register for each offset in a variable, or `None` if it must stay in memory.
type Fields = Option<BTreeMap<i64, Reg>>;

pub(crate) fn promote(kernel: &mut Kernel) {
    let items = std::mem::take(&mut kernel.items);
    let is_local = |id| kernel.variable(id).space == Space::Local;
    let mut fields: Vec<Fields> =
        kernel.variable_ids().map(|id| is_local(id).then(BTreeMap::new)).collect();
    for inst in items.iter().filter_map(Item::inst) {
        match Transfer::of(inst) {
            Some(transfer) => {
                add_fields(kernel, &transfer, &mut fields[transfer.variable.0 as usize])
            }
            None => inst.operands.iter().for_each(|operand| {
                operand.visit(&mut |part| {
                    if let Operand::Variable(id, _) | Operand::Address(Base::Variable(id), _) = part
                    {
                        fields[id.0 as usize] = None;
                    }
                });
            }),
        }
    }
    for item in items {
        let transfer = item.inst().and_then(|inst| Some((inst, Transfer::of(inst)?)));
        let own = transfer.as_ref().and_then(|(_, it)| fields[it.variable.0 as usize].as_ref());
        let (Some((inst, transfer)), Some(own)) = (transfer, own) else {
            kernel.items.push(item);
            continue;
        };
        kernel.place = inst.place;
        for (offset, element) in transfer.offsets().zip(transfer.elements) {
            let mut operands = vec![element.clone(), own[&offset].into()];
            operands.rotate_left(transfer.is_store.into());
            kernel.push(&move_op(own[&offset].bits), Effect::Pure, operands).guard = inst.guard;
        }
    }
}

fn add_fields(kernel: &mut Kernel, transfer: &Transfer<'_>, fields: &mut Fields) {
    let (size, bytes) =
        (kernel.variable(transfer.variable).bytes as i64, i64::from(transfer.bytes));
    for offset in transfer.offsets() {
        let end = offset.saturating_add(bytes);
        let clashes = |own: &mut BTreeMap<i64, Reg>| {
            let last =
                own.range(..end).next_back().map(|(&at, reg)| (at, at + i64::from(reg.bits / 8)));
            offset < 0 || end > size || last.is_some_and(|it| it.1 > offset && it != (offset, end))
        };
        fields.take_if(clashes);
        if let Some(own) = fields {
            own.entry(offset).or_insert_with(|| kernel.reg(transfer.bytes as u8 * 8));
        }
    }
}
