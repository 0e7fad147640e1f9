//! Operators for reductions, and the task that combines an accumulator with its data.

use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::Arc;

use cudrive::{Grid, Kernel, Stream, bytemuck};

use super::{DeviceSlot, HostSlot, Kind, MatrixMut, MatrixRef, PerContext};
use crate::device::{Store, VectorStore};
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

/// Adds. Integers wrap on overflow, with no error.
#[derive(Debug)]
pub enum Sum {}

/// Multiplies. Integers wrap on overflow, with no error.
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
    let size = size_of::<T>();
    Some(text.replace("SIZE", &size.to_string()).replace("BITS", &(8 * size).to_string()))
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

/// Its slots are the data, and then the accumulator. A vector grows to the accumulator's last element
/// that is not the identity, if that lies past its length.
struct Fold<T, O> {
    profile: Profile,
    ptx: Option<String>,
    kernels: PerContext<[Kernel; 3]>,
    types: PhantomData<fn() -> (T, O)>,
}

impl<T: Element, O: Operator<T>> Fold<T, O> {
    fn contributes(element: &T) -> bool {
        bytemuck::bytes_of(element) != bytemuck::bytes_of(&O::IDENTITY)
    }

    /// The identity's bits, for the types that devices combine.
    fn identity_bits() -> u64 {
        let mut bits = [0; 8];
        bits[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&O::IDENTITY));
        u64::from_le_bytes(bits)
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
            let count = rest.iter().rposition(Self::contributes).map_or(0, |last| last + 1);
            into.extend_from_slice(&rest[..count])?;
        }
        Ok(())
    }

    unsafe fn on_device(&self, stream: &Stream, slots: &mut [DeviceSlot]) -> Outcome {
        let ptx = self.ptx.as_deref().expect("it was allowed on a device");
        let [fold, measure, grow] = self.kernels.get(stream.context(), |context| {
            let module = context.load_ptx(ptx)?;
            Ok([module.kernel("fold")?, module.kernel("measure")?, module.kernel("grow")?])
        })?;
        let [into, from] = slots else { unreachable!("it has two slots") };
        // SAFETY: the task reads it, and it is another piece than the one that is written.
        let store = unsafe { from.store() };
        let count = from.len.map_or_else(|| store.receipt(stream)?.wait(), Ok)?;
        let (source, grid) = (store.bytes().reinterpret::<T>()?, Grid::covering(count, 256));
        if count == 0 {
            return Ok(());
        }
        if into.len.is_some_and(|len| len >= count) {
            // SAFETY: the task writes it.
            let target = unsafe { into.store_mut() }.bytes_mut().reinterpret::<T>()?;
            // SAFETY: the kernel touches the first `count` elements of each, which both have.
            return Ok(unsafe { stream.launch(fold, grid, (target, source, count as u64)) }?);
        }
        let known = into.len.take();
        // SAFETY: the task writes it, and only vectors differ in length.
        let target = unsafe { into.typed_mut::<VectorStore<T>>() };
        known.map_or(Ok(()), |len| target.set_len(stream, len))?;
        let (target, mut lens) = (target.resizable(), stream.zeros::<u64>(2)?);
        let args = (&*target, source, count as u64, &mut lens, Self::identity_bits());
        // SAFETY: it reads the vector's length and `count` elements of the source, and writes two words.
        unsafe { stream.launch(measure, grid, args) }?;
        // SAFETY: it touches at most `count` elements of each, and their capacities are the same.
        Ok(unsafe { stream.launch(grow, grid, (target, source, count as u64, &lens)) }?)
    }
}
