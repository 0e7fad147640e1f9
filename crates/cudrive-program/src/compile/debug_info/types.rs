//! Reduces DWARF's types to what a launch checks.

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;

use super::entries::{Entries, Entry, tag};
use crate::ScalarType;
use crate::program::{
    Declared, DeclaredParameter, Member, MemberType, Mutability, StructLayout, cpp_types,
};

/// How deeply types may nest, and how many members of one struct are looked at.
const MAX_DEPTH: usize = 64;
const MAX_MEMBERS: usize = 4096;

pub(super) struct Types<'a> {
    entries: &'a Entries<'a>,
    /// By the position of each one's entry.
    structs: HashMap<usize, Arc<StructLayout>>,
}

impl<'a> Types<'a> {
    pub fn new(entries: &'a Entries<'a>) -> Self {
        Self { entries, structs: HashMap::new() }
    }

    pub fn of_parameter(&mut self, parameter: &'a Entry<'a>) -> DeclaredParameter {
        let ty = self.plain_type(parameter);
        let pointer = ty.filter(|ty| [tag::POINTER, tag::REFERENCE].contains(&ty.tag));
        let holder = pointer.or_else(|| self.data_of_own_template(ty?));
        DeclaredParameter {
            name: parameter.name.unwrap_or("").into(),
            pointer: pointer.map(|it| self.mutability(it)),
            ty: self.of_variable(holder.unwrap_or(parameter)),
        }
    }

    fn mutability(&self, pointer: &'a Entry<'a>) -> Mutability {
        let mut wrappers =
            self.chain(pointer).take_while(|ty| is_alias(ty) || ty.tag == tag::ARRAY);
        if wrappers.any(|ty| ty.tag == tag::CONST) { Mutability::Const } else { Mutability::Mut }
    }

    /// Its type, or that of its elements.
    pub fn of_variable(&mut self, variable: &'a Entry<'a>) -> Declared {
        for ty in self.chain(variable) {
            let name = ty.name.unwrap_or("");
            return match (ty.tag, name) {
                (tag::TYPEDEF, "size_t" | "ssize_t" | "ptrdiff_t" | "intptr_t" | "uintptr_t") => {
                    Declared::Size
                }
                (tag::TYPEDEF, "cudaTextureObject_t" | "CUtexObject") => Declared::Texture,
                (tag::TYPEDEF, "cudaSurfaceObject_t" | "CUsurfObject") => Declared::Surface,
                _ if is_alias(ty) || ty.tag == tag::ARRAY => continue,
                _ => match (leaf(ty), cpp_types::vector(name)) {
                    (Some(MemberType::Scalar(scalar)), _) => Declared::Scalar(scalar),
                    (Some(MemberType::Integer(size)), _) => Declared::Integer(size),
                    (_, Some((component, count))) => Declared::Vector(component, count),
                    _ => self.layout(ty).map_or(Declared::Other, Declared::Struct),
                },
            };
        }
        Declared::Other
    }

    /// The type of `entry`, the type that that is made from, and so on.
    fn chain(&self, entry: &'a Entry<'a>) -> impl Iterator<Item = &'a Entry<'a>> + use<'a> {
        let entries = self.entries;
        iter::successors(entries.type_of(entry), |ty| entries.type_of(ty)).take(MAX_DEPTH)
    }

    /// The type of `entry`, without typedefs and qualifiers.
    fn plain_type(&self, entry: &'a Entry<'a>) -> Option<&'a Entry<'a>> {
        self.chain(entry).find(|ty| !is_alias(ty))
    }

    /// The pointer to the elements of a `cudrive::Vec` or a `cudrive::Strided`.
    fn data_of_own_template(&self, ty: &'a Entry<'a>) -> Option<&'a Entry<'a>> {
        let members = Vec::from_iter(self.members_of(ty));
        let names = Vec::from_iter(members.iter().filter_map(|member| member.name));
        match (ty.name?.split_once('<')?.0, &*names) {
            ("Vec", ["data_", "header_", "capacity_"])
            | ("Strided", ["data", "shape", "strides"]) => self.plain_type(members[0]),
            _ => None,
        }
    }

    fn members_of(&self, ty: &'a Entry<'a>) -> impl Iterator<Item = &'a Entry<'a>> + use<'a> {
        self.entries
            .children(ty)
            .filter(|child| [tag::MEMBER, tag::INHERITANCE].contains(&child.tag))
    }

    /// `None` for what is not a struct, and for one that is declared and not defined.
    fn layout(&mut self, ty: &'a Entry<'a>) -> Option<Arc<StructLayout>> {
        let is_struct = [tag::STRUCTURE, tag::CLASS, tag::UNION].contains(&ty.tag);
        let size = ty.size.filter(|&size| is_struct && size > 0)?;
        if !self.structs.contains_key(&ty.position) {
            let mut walk = Walk { types: self, members: Vec::new(), budget: MAX_MEMBERS };
            walk.add_members(ty, "", 0, 0);
            let layout = StructLayout::new(ty.name.unwrap_or("struct"), size, walk.members);
            self.structs.insert(ty.position, Arc::new(layout));
        }
        self.structs.get(&ty.position).cloned()
    }
}

/// Lists the members within a struct.
struct Walk<'a, 'b> {
    types: &'b Types<'a>,
    members: Vec<Member<String>>,
    budget: usize,
}

impl<'a> Walk<'a, '_> {
    fn add_members(&mut self, ty: &'a Entry<'a>, prefix: &str, start: usize, depth: usize) {
        if ty.tag == tag::UNION || depth > MAX_DEPTH {
            return;
        }
        for member in self.types.members_of(ty).filter(|member| !member.is_bit_field) {
            let Some(budget) = self.budget.checked_sub(1) else { return };
            self.budget = budget;
            self.add(member, prefix, start, depth);
        }
    }

    /// `None` if the member is left out, as a static one is.
    fn add(
        &mut self,
        member: &'a Entry<'a>,
        prefix: &str,
        start: usize,
        depth: usize,
    ) -> Option<()> {
        let offset = start.checked_add(member.offset?)?;
        let (mut count, mut is_array) = (1_usize, false);
        let mut chain = self.types.chain(member).filter(|ty| !is_alias(ty));
        let element = loop {
            let ty = chain.next()?;
            if ty.tag != tag::ARRAY {
                break ty;
            }
            is_array = true;
            for axis in self.types.entries.children(ty).filter(|it| it.tag == tag::SUBRANGE) {
                count = count.checked_mul(axis.count.filter(|&count| count > 0)?)?;
            }
        };
        // NVIDIA's front end writes a base class as a member whose name starts so.
        let name = member.name.unwrap_or("");
        let is_base = member.tag == tag::INHERITANCE || name.starts_with("__b_");
        if let Some(ty) = leaf(element) {
            self.members.push(Member { path: format!("{prefix}{name}"), offset, ty, count });
            return Some(());
        }
        let bytes = count.checked_mul(element.size?).filter(|&bytes| bytes > 0)?;
        // C++ reaches the members of a base class, and of an anonymous struct, as it does the struct's own.
        let is_named = !is_base && !name.is_empty();
        if is_named {
            let path = format!("{prefix}{name}");
            self.members.push(Member { path, offset, ty: MemberType::Byte, count: bytes });
        }
        for index in iter::once(0).chain((count > 1).then_some(count - 1)) {
            let prefix = match (is_named, is_array) {
                (false, _) => prefix.into(),
                (true, true) => format!("{prefix}{name}[{index}]."),
                (true, false) => format!("{prefix}{name}."),
            };
            let offset = offset.checked_add(index.checked_mul(element.size?)?)?;
            self.add_members(element, &prefix, offset, depth + 1);
        }
        Some(())
    }
}

fn is_alias(ty: &Entry<'_>) -> bool {
    [tag::TYPEDEF, tag::CONST, tag::VOLATILE, tag::RESTRICT].contains(&ty.tag)
}

/// The type, if it is one number or one pointer.
fn leaf(ty: &Entry<'_>) -> Option<MemberType> {
    use ScalarType::*;
    // DWARF's `DW_ATE_*`.
    const BOOLEAN: usize = 2;
    const FLOAT: usize = 4;
    const SIGNED: usize = 5;
    const SIGNED_CHAR: usize = 6;
    let scalar = match (ty.tag, ty.name, ty.encoding, ty.size) {
        (tag::POINTER | tag::REFERENCE, ..) => return Some(MemberType::Pointer),
        (tag::ENUMERATION, .., Some(size @ (1 | 2 | 4 | 8)))
        | (tag::BASE_TYPE, Some("char"), _, Some(size @ 1)) => {
            return Some(MemberType::Integer(size));
        }
        (tag::STRUCTURE | tag::CLASS, Some("__half"), ..) => F16,
        (tag::STRUCTURE | tag::CLASS, Some("__nv_bfloat16"), ..) => Bf16,
        (tag::BASE_TYPE, _, Some(encoding), Some(size)) => {
            let of_encoding: &[_] = match encoding {
                BOOLEAN => &[Bool],
                FLOAT => &[F16, F32, F64],
                SIGNED | SIGNED_CHAR => &[I8, I16, I32, I64],
                _ => &[U8, U16, U32, U64],
            };
            *of_encoding.iter().find(|scalar| scalar.size() == size)?
        }
        _ => return None,
    };
    Some(MemberType::Scalar(scalar))
}
