//! Reads the entries of one unit of DWARF 2 to 4, with the few attributes that describe types.

use std::collections::HashMap;

/// DWARF's `DW_TAG_*`.
pub(super) mod tag {
    pub const ARRAY: u64 = 0x01;
    pub const CLASS: u64 = 0x02;
    pub const ENUMERATION: u64 = 0x04;
    pub const FORMAL_PARAMETER: u64 = 0x05;
    pub const MEMBER: u64 = 0x0d;
    pub const POINTER: u64 = 0x0f;
    pub const REFERENCE: u64 = 0x10;
    pub const COMPILE_UNIT: u64 = 0x11;
    pub const STRUCTURE: u64 = 0x13;
    pub const TYPEDEF: u64 = 0x16;
    pub const UNION: u64 = 0x17;
    pub const INHERITANCE: u64 = 0x1c;
    pub const SUBRANGE: u64 = 0x21;
    pub const BASE_TYPE: u64 = 0x24;
    pub const CONST: u64 = 0x26;
    pub const SUBPROGRAM: u64 = 0x2e;
    pub const VARIABLE: u64 = 0x34;
    pub const VOLATILE: u64 = 0x35;
    pub const RESTRICT: u64 = 0x37;
    pub const NAMESPACE: u64 = 0x39;
}

const OP_PLUS_UCONST: u8 = 0x23;

/// A debugging information entry.
#[derive(Default)]
pub(super) struct Entry<'a> {
    /// Its place in the section, by which others refer to it.
    pub position: usize,
    pub tag: u64,
    /// It is not inside a function or a type.
    pub is_global: bool,
    pub name: Option<&'a str>,
    pub symbol: Option<&'a str>,
    ty: Option<usize>,
    pub size: Option<usize>,
    /// `DW_ATE_*`.
    pub encoding: Option<usize>,
    /// A member's offset.
    pub offset: Option<usize>,
    /// The length of an array's axis.
    pub count: Option<usize>,
    pub is_bit_field: bool,
    children: Vec<usize>,
}

/// All entries, in the order of their positions.
pub(super) struct Entries<'a>(Vec<Entry<'a>>);

struct Abbreviation {
    tag: u64,
    has_children: bool,
    /// Each `DW_AT_*`, with its `DW_FORM_*`.
    attributes: Vec<(u64, u64)>,
}

enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Entries<'a> {
    /// `None` if the sections are damaged, or use what NVIDIA's compilers never write.
    pub fn read(info: &'a [u8], abbreviations: &[u8]) -> Option<Self> {
        let abbreviations = read_abbreviations(Reader(abbreviations))?;
        let mut input = Reader(info);
        let (_length, version, _abbreviations, address_size) =
            (input.number(4)?, input.number(2)?, input.number(4)?, input.number(1)?);
        if !(2..=4).contains(&version) || address_size != 8 {
            return None;
        }
        let (mut entries, mut parents) = (Vec::<Entry<'a>>::new(), Vec::<usize>::new());
        while entries.is_empty() || !parents.is_empty() {
            let position = info.len() - input.0.len();
            let code = input.leb128()?;
            if code == 0 {
                parents.pop();
                continue;
            }
            let (abbreviation, index) = (abbreviations.get(&code)?, entries.len());
            let mut entry = Entry { position, tag: abbreviation.tag, ..Entry::default() };
            for &(attribute, form) in &abbreviation.attributes {
                entry.set(attribute, input.value(form)?);
            }
            if let Some(parent) = parents.last().map(|&parent| &mut entries[parent]) {
                entry.is_global = [tag::COMPILE_UNIT, tag::NAMESPACE].contains(&parent.tag);
                parent.children.push(index);
            }
            parents.extend(abbreviation.has_children.then_some(index));
            entries.push(entry);
        }
        Some(Self(entries))
    }

    pub fn all(&self) -> &[Entry<'a>] {
        &self.0
    }

    pub fn children<'s>(&'s self, entry: &'s Entry<'a>) -> impl Iterator<Item = &'s Entry<'a>> {
        entry.children.iter().map(|&index| &self.0[index])
    }

    /// The type of a variable or a member, or the one that a pointer, an array or a typedef is made from.
    pub fn type_of(&self, entry: &Entry<'a>) -> Option<&Entry<'a>> {
        let index = self.0.binary_search_by_key(&entry.ty?, |other| other.position).ok()?;
        Some(&self.0[index])
    }
}

impl<'a> Entry<'a> {
    fn set(&mut self, attribute: u64, value: Value<'a>) {
        let (number, text) = match value {
            Value::Number(number) => (Some(number), None),
            Value::Bytes([OP_PLUS_UCONST, operand @ ..]) if attribute == 0x38 => {
                (Reader(operand).leb128(), None)
            }
            Value::Bytes(bytes) => (None, str::from_utf8(bytes).ok()),
        };
        let number = number.and_then(|number| usize::try_from(number).ok());
        match attribute {
            0x03 => self.name = text,         // DW_AT_name
            0x0b => self.size = number,       // DW_AT_byte_size
            0x0d => self.is_bit_field = true, // DW_AT_bit_size
            0x2f => self.count = number.and_then(|last| last.checked_add(1)), // DW_AT_upper_bound
            0x37 => self.count = number,      // DW_AT_count
            0x38 => self.offset = number,     // DW_AT_data_member_location
            0x3e => self.encoding = number,   // DW_AT_encoding
            0x49 => self.ty = number,         // DW_AT_type
            0x6e | 0x2007 => self.symbol = text, // DW_AT_linkage_name, and MIPS's
            _ => {}
        }
    }
}

fn read_abbreviations(mut input: Reader<'_>) -> Option<HashMap<u64, Abbreviation>> {
    let mut all = HashMap::new();
    while let Some(code) = input.leb128().filter(|&code| code != 0) {
        let (tag, has_children) = (input.leb128()?, input.number(1)? != 0);
        let mut attributes = Vec::new();
        while let pair @ (1.., _) = (input.leb128()?, input.leb128()?) {
            attributes.push(pair);
        }
        all.insert(code, Abbreviation { tag, has_children, attributes });
    }
    Some(all)
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(length).ok()?)
    }

    fn number(&mut self, width: u64) -> Option<u64> {
        Some(self.bytes(width)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn leb128(&mut self) -> Option<u64> {
        let length = self.0.iter().position(|byte| byte & 0x80 == 0)? + 1;
        let digits = self.bytes(length as u64)?.iter().rev();
        Some(digits.fold(0, |number, &byte| number << 7 | u64::from(byte & 0x7f)))
    }

    /// A value of this `DW_FORM_*`.
    fn value(&mut self, form: u64) -> Option<Value<'a>> {
        let block_length = match form {
            // Addresses, constants, flags and references.
            0x19 => return Some(Value::Number(1)),
            0x0b | 0x0c | 0x11 => return self.number(1).map(Value::Number),
            0x05 | 0x12 => return self.number(2).map(Value::Number),
            0x06 | 0x0e | 0x13 | 0x17 => return self.number(4).map(Value::Number),
            0x01 | 0x07 | 0x10 | 0x14 => return self.number(8).map(Value::Number),
            0x0d | 0x0f | 0x15 => return self.leb128().map(Value::Number),
            // A string.
            0x08 => {
                let text = self.bytes(self.0.iter().position(|&byte| byte == 0)? as u64 + 1)?;
                return Some(Value::Bytes(&text[..text.len() - 1]));
            }
            // Blocks and expressions.
            0x0a => self.number(1)?,
            0x03 => self.number(2)?,
            0x04 => self.number(4)?,
            0x09 | 0x18 => self.leb128()?,
            _ => return None,
        };
        self.bytes(block_length).map(Value::Bytes)
    }
}
