//! Operators for reductions, and the task that combines an accumulator with its data.

use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::Arc;

use cudrive::{Grid, Kernel, Stream, bytemuck};

use super::{DeviceSlot, HostSlot, Kind, MatrixMut, MatrixRef, PerContext};
use crate::engine::{self, Body, Engine, Places, Profile};
use crate::{Element, Outcome, Vector};

/// How [`Reduce`](crate::Reduce) combines two elements. It should be associative.
///
/// [`Sum`], [`Product`], [`Min`] and [`Max`] of 32- and 64-bit numbers are combined on the host or on
/// a device, wherever that is quicker. All others are combined on the host.
///
/// ```
/// struct Or;
///
/// impl cudrive_tasks::Operator<u32> for Or {
///     const IDENTITY: u32 = 0;
///
///     fn combine(earlier: u32, later: u32) -> u32 {
///         earlier | later
///     }
/// }
/// ```
pub trait Operator<T>: 'static {
    /// The element that changes nothing.
    const IDENTITY: T;

    /// Combines the data's element with an accumulator's.
    fn combine(earlier: T, later: T) -> T;
}

/// Adds. Integers wrap.
#[derive(Debug)]
pub enum Sum {}

/// Multiplies. Integers wrap.
#[derive(Debug)]
pub enum Product {}

/// Keeps the least. NaN wins.
#[derive(Debug)]
pub enum Min {}

/// Keeps the greatest. NaN wins.
#[derive(Debug)]
pub enum Max {}

macro_rules! operators {
    ($($type:ty),*: $add:expr, $multiply:expr, $min:expr, $max:expr, $greatest:ident, $least:ident) => {$(
        operators!(@one $type, Sum, 0 as $type, $add);
        operators!(@one $type, Product, 1 as $type, $multiply);
        operators!(@one $type, Min, <$type>::$greatest, $min);
        operators!(@one $type, Max, <$type>::$least, $max);
    )*};
    (@one $type:ty, $operator:ident, $identity:expr, $combine:expr) => {
        impl Operator<$type> for $operator {
            const IDENTITY: $type = $identity;

            #[inline]
            fn combine(earlier: $type, later: $type) -> $type {
                let combine: fn($type, $type) -> $type = $combine;
                combine(earlier, later)
            }
        }
    };
}

operators!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize: |a, b| a.wrapping_add(b), |a, b| a.wrapping_mul(b), Ord::min, Ord::max, MAX, MIN);
// As on a device, -0 is less than +0.
operators!(f32, f64: |a, b| a + b, |a, b| a * b,
    |a, b| if a.is_nan() || (!b.is_nan() && a.total_cmp(&b).is_le()) { a } else { b },
    |a, b| if a.is_nan() || (!b.is_nan() && a.total_cmp(&b).is_ge()) { a } else { b },
    INFINITY, NEG_INFINITY);

/// The PTX that combines, if this is one of our operators on a type that devices have it for.
fn ptx<T: 'static, O: 'static>() -> Option<String> {
    fn id<X: 'static>() -> TypeId {
        TypeId::of::<X>()
    }
    let types = [
        (id::<i32>(), "s32"),
        (id::<u32>(), "u32"),
        (id::<i64>(), "s64"),
        (id::<u64>(), "u64"),
        (id::<f32>(), "f32"),
        (id::<f64>(), "f64"),
    ];
    let name = types.into_iter().find(|it| it.0 == id::<T>())?.1;
    let multiply = if name.starts_with('f') { "mul.rn" } else { "mul.lo" };
    let operators = [
        (id::<Sum>(), "add"),
        (id::<Product>(), multiply),
        (id::<Min>(), "min"),
        (id::<Max>(), "max"),
    ];
    let combine = operators.into_iter().find(|it| it.0 == id::<O>())?.1;
    let text = include_str!("fold.ptx").replace("COMBINE", combine).replace("TYPE", name);
    Some(text.replace("SIZE", &size_of::<T>().to_string()))
}

/// An operator and its element type, as a value.
#[derive(Clone)]
#[allow(missing_debug_implementations, reason = "public only for the sealed trait")]
pub struct Reducer {
    pub(crate) identity: Box<[u8]>,
    id: TypeId,
    make: fn() -> engine::Fold,
}

impl PartialEq for Reducer {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Reducer {
    pub(super) fn of<D: Kind, O: Operator<D::Element>>() -> Self {
        let make = || {
            let ptx = ptx::<D::Element, O>();
            let (is_portable, profile) = (ptx.is_some(), Profile::new("combine"));
            let fold = Fold::<D::Element, O> {
                profile,
                ptx,
                kernels: PerContext::new(),
                types: PhantomData,
            };
            (Arc::new(fold) as Arc<dyn Body>, is_portable)
        };
        Self {
            identity: bytemuck::bytes_of(&O::IDENTITY).into(),
            id: TypeId::of::<(D::Element, O)>(),
            make,
        }
    }

    /// The body that combines, and where it can run.
    pub(crate) fn fold(&self, engine: &Engine) -> (Arc<dyn Body>, Places) {
        let (body, is_portable) =
            engine.folds.lock().entry(self.id).or_insert_with(self.make).clone();
        let devices =
            if is_portable { Places::devices(engine.devices.len()) } else { Places::NONE };
        (body, if engine.cpus > 0 || devices.is_empty() { devices | Places::HOST } else { devices })
    }
}

/// Its slots are the data, and then the accumulator. A vector keeps its own length, unless that would
/// lose a contribution.
struct Fold<T, O> {
    profile: Profile,
    ptx: Option<String>,
    kernels: PerContext<Kernel>,
    types: PhantomData<fn() -> (T, O)>,
}

impl<T: Element, O: Operator<T>> Fold<T, O> {
    fn contributes(elements: &[T]) -> bool {
        let identity = O::IDENTITY;
        elements.iter().any(|it| bytemuck::bytes_of(it) != bytemuck::bytes_of(&identity))
    }
}

impl<T: Element, O: Operator<T>> Body for Fold<T, O> {
    fn profile(&self) -> Option<&Profile> {
        Some(&self.profile)
    }

    unsafe fn on_host(&self, slots: &mut [HostSlot]) -> Outcome {
        // SAFETY: the caller's promise. They are different pieces of `T`.
        let (mut into, from) =
            unsafe { (MatrixMut::<T>::new(&slots[0]), MatrixRef::<T>::new(&slots[1])) };
        for (into, from) in
            into.iter_rows_mut().zip(from.iter_rows().take_while(|it| !it.is_empty()))
        {
            into.iter_mut().zip(from).for_each(|(into, &from)| *into = O::combine(*into, from));
        }
        let [into, from] = slots else { unreachable!("it has two slots") };
        if into.len < from.len {
            // SAFETY: only vectors differ in length, and the task writes one and reads the other.
            let (mut into, from) =
                unsafe { (Vector::<T>::on_host_mut(into), Vector::<T>::on_host(from)) };
            let rest = &from[into.len()..];
            if Self::contributes(rest) {
                into.extend_from_slice(rest)?;
            }
        }
        Ok(())
    }

    unsafe fn on_device(&self, stream: &Stream, slots: &mut [DeviceSlot]) -> Outcome {
        let ptx = self.ptx.as_deref().expect("it was allowed on a device");
        let kernel =
            self.kernels.get(stream.context(), |it| Ok(it.load_ptx(ptx)?.kernel("fold")?))?;
        let [into, from] = slots else { unreachable!("it has two slots") };
        let len_of = |slot: &DeviceSlot| {
            // SAFETY: the task may at least read each.
            slot.len.map_or_else(|| unsafe { slot.store() }.receipt(stream)?.wait(), Ok)
        };
        let (ours, theirs) = (len_of(into)?, len_of(from)?);
        // SAFETY: the task writes one and reads the other, and they are different pieces.
        let (target, source) =
            unsafe { (into.held_mut(), from.store().bytes().reinterpret::<T>()?) };
        let count = ours.min(theirs);
        let args = (target.bytes_mut().reinterpret::<T>()?, source, count as u64);
        // SAFETY: the kernel touches the first `count` elements of each, which both have.
        unsafe { stream.launch(kernel, Grid::covering(count, 256), args) }?;
        let rest = source.slice(count..theirs)?;
        if ours < theirs && Self::contributes(&stream.download(rest)?) {
            stream.copy(rest, target.bytes_mut().reinterpret::<T>()?.into_slice(ours..theirs)?)?;
            target.mark_initialized(theirs);
            into.len = Some(theirs);
        }
        Ok(())
    }
}
