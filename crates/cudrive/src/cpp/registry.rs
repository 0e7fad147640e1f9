//! Finds the layout of a type that is known only to be `Pod`.
//!
//! A launch takes any `Pod`, and Rust has no way to ask whether such a type also is a [`CppType`]. So the derive
//! registers each type when the program starts.

use std::any::TypeId;
use std::collections::HashMap;
use std::ptr;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use super::compare::CppStruct;
use super::cpp_type::CppType;
use super::layout::Layout;
use crate::program::{Member, StructLayout};
use crate::scalar::Element;

/// A type that derives [`CppType`].
#[derive(Debug)]
pub struct Registration {
    id: fn() -> TypeId,
    layout: &'static Layout,
}

inventory::collect!(Registration);

impl Registration {
    /// That of `T`.
    pub const fn of<T: CppType>() -> Self {
        Self { id: TypeId::of::<T>, layout: T::LAYOUT }
    }
}

/// How `element` differs from `wanted`, if it derives [`CppType`] and does.
#[inline(never)]
pub(crate) fn mismatch(element: Element, wanted: &StructLayout) -> Option<String> {
    static LAYOUTS: LazyLock<HashMap<TypeId, &Layout>> = LazyLock::new(|| {
        inventory::iter::<Registration>().map(|it| ((it.id)(), it.layout)).collect()
    });
    let layout = *LAYOUTS.get(&element.id())?;
    let address = ptr::from_ref(layout).addr();
    if wanted.last_match.load(Relaxed) == address {
        return None;
    }
    let members = wanted.members.iter();
    let members = Vec::from_iter(members.map(|&Member { ref path, offset, ty, count }| Member {
        path: &**path,
        offset,
        ty,
        count,
    }));
    let difference =
        CppStruct { name: &wanted.name, size: wanted.size, members: &members }.difference(layout);
    if difference.is_none() {
        wanted.last_match.store(address, Relaxed);
    }
    difference.map(|text| text.as_str().to_owned())
}
