//! Handles: numbers that stand for objects. None is used twice, and each is looked up, so a stale or
//! wrong one gives an error code and never a crash.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cudrive_base::fork;
use parking_lot::RwLock;

use super::{Code, Result};

/// Handles count up from here, where no address of the host's lies: the runtime takes either for a kernel.
const FIRST: u64 = 0xa000_0000_0000;

/// The live objects of one type.
pub type Table<T> = RwLock<BTreeMap<u64, Arc<T>>>;

/// A type that C knows by handles. [`object!`] implements it.
pub trait Object: Sized + 'static {
    /// The code for a handle that names none.
    const INVALID: Code;

    fn table() -> &'static Table<Self>;
}

macro_rules! object {
    ($type:ty, $invalid:ident) => {
        impl $crate::abi::Object for $type {
            const INVALID: $crate::abi::Code = $crate::abi::Code::$invalid;

            fn table() -> &'static $crate::abi::Table<Self> {
                static TABLE: $crate::abi::Table<$type> =
                    parking_lot::RwLock::new(std::collections::BTreeMap::new());
                &TABLE
            }
        }
    };
}
pub(crate) use object;

#[repr(transparent)]
pub struct Handle<T>(pub u64, PhantomData<fn() -> T>);

impl<T> Handle<T> {
    pub const NULL: Self = Self::from_raw(0);

    pub const fn from_raw(number: u64) -> Self {
        Handle(number, PhantomData)
    }

    /// A handle that has never been given out, and names nothing yet.
    pub fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(FIRST);
        Self::from_raw(NEXT.fetch_add(16, Ordering::Relaxed))
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }
}

impl<T: Object> Handle<T> {
    /// Makes an object that knows its own handle.
    pub fn create(make: impl FnOnce(Self) -> T) -> Arc<T> {
        let handle = Self::fresh();
        handle.bind(make(handle))
    }

    /// Makes this name an object, unless it names one already. Gives the one that it names.
    pub fn bind(self, object: T) -> Arc<T> {
        let object = Arc::new(object);
        T::table().write().entry(self.0).or_insert_with(|| object.clone()).clone()
    }

    pub fn get(self) -> Result<Arc<T>> {
        // In a child of `fork`, a thread that is gone may hold any lock.
        Code::NOT_INITIALIZED.unless(!fork::in_child())?;
        T::table().read().get(&self.0).cloned().ok_or(T::INVALID)
    }

    pub fn remove(self) -> Result<Arc<T>> {
        Code::NOT_INITIALIZED.unless(!fork::in_child())?;
        T::table().write().remove(&self.0).ok_or(T::INVALID)
    }

    pub fn all() -> Vec<Arc<T>> {
        T::table().read().values().cloned().collect()
    }

    /// Removes the objects that `is_gone` picks. They are dropped by the caller, outside the table's lock.
    pub fn remove_all(is_gone: impl Fn(&T) -> bool) -> Vec<Arc<T>> {
        let mut table = T::table().write();
        let gone: Vec<u64> =
            table.iter().filter(|(_, it)| is_gone(it)).map(|(&key, _)| key).collect();
        gone.iter().filter_map(|key| table.remove(key)).collect()
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Handle<T> {}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}
