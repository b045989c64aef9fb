//! What is known about a kernel by its mangled name.

use rustc_hash::FxHashMap;
use tracer_events::{Kernel, Name, Shape, demangle};

#[derive(Default)]
pub struct KernelNames {
    /// Only for the kernels that have any.
    local_bytes: FxHashMap<Name, u32>,
    /// The demangled name and local memory, by the address of the mangled name.
    known: FxHashMap<usize, (Name, u32)>,
}

impl KernelNames {
    pub fn set_local_bytes(&mut self, mangled: Name, bytes: u32) {
        let before = match bytes {
            0 => self.local_bytes.remove(&mangled),
            _ => self.local_bytes.insert(mangled, bytes),
        };
        if before.unwrap_or(0) != bytes {
            self.known.clear();
        }
    }

    fn get(&mut self, mangled: &'static str) -> &(Name, u32) {
        self.known.entry(mangled.as_ptr().addr()).or_insert_with(|| {
            let name = demangle(mangled).unwrap_or_else(|| mangled.into());
            (name, self.local_bytes.get(mangled).copied().unwrap_or(0))
        })
    }

    pub fn name(&mut self, mangled: &'static str) -> Name {
        self.get(mangled).0.clone()
    }

    /// Demangles the name, and adds the local memory that CUPTI does not report. What the call
    /// `asked` the driver outranks what is known by name, which two modules can share.
    pub fn kernel(
        &mut self,
        mangled: &'static str,
        mut shape: Shape,
        asked: Option<u32>,
    ) -> Kernel {
        let (name, local_bytes) = self.get(mangled);
        shape.local_bytes = shape.local_bytes.max(asked.unwrap_or(*local_bytes));
        Kernel { name: name.clone(), shape, occupancy: None }
    }
}
