//! What stands between the program and one of MPI's functions.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use crate::os::panics::catch;
use crate::session;
use crate::sources::collectives::mpi::{self, Arguments, Function};

pub type Address = *mut c_void;

pub struct Wrapper {
    entry: AtomicPtr<c_void>,
    /// What the program would have called, which may be another tool's wrapper.
    pub real: AtomicPtr<c_void>,
    /// Where the rest of that MPI is found.
    scope: AtomicPtr<c_void>,
    function: Function,
    /// Decided at the first call, since the program may change the settings until then.
    is_recorded: OnceLock<bool>,
}

impl Wrapper {
    pub const fn new(function: Function, entry: Address) -> Self {
        Self {
            entry: AtomicPtr::new(entry),
            real: AtomicPtr::new(std::ptr::null_mut()),
            scope: AtomicPtr::new(std::ptr::null_mut()),
            function,
            is_recorded: OnceLock::new(),
        }
    }

    /// Returns what to call in place of `real`, unless it already stands in front of another.
    pub fn put_in_front_of(&self, real: Address, scope: Address) -> Option<Address> {
        match self.real.compare_exchange(std::ptr::null_mut(), real, SeqCst, SeqCst) {
            Ok(_) => self.scope.store(scope, SeqCst),
            Err(other) if other != real => return None,
            Err(_) => {}
        }
        Some(self.entry.load(SeqCst))
    }

    /// # Safety
    /// `arguments` must be what the program gave to this function, and `real` must call [`Self::real`].
    #[inline]
    pub unsafe fn call(&self, arguments: Arguments, real: &dyn Fn(&Arguments) -> c_int) -> c_int {
        let follows = || session::wants_collectives() && mpi::follow(self.scope.load(SeqCst));
        if *self.is_recorded.get_or_init(|| catch(follows) == Some(true)) {
            // SAFETY: as the caller vouches.
            unsafe { mpi::record(&self.function, arguments, real) }
        } else {
            real(&arguments)
        }
    }
}
