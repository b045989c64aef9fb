//! What records say about a call.

use tracer_events::{Name, StreamId};

/// A CUDA handle, such as a `CUstream`. The driver reuses them, so they mean something only in
/// time order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Handle(pub usize);

impl<T> From<*mut T> for Handle {
    fn from(pointer: *mut T) -> Self {
        Self(pointer.addr())
    }
}

/// What holds for every call of one function.
pub struct CallInfo {
    pub name: Name,
    pub launch: Option<Launch>,
    /// Its calls are recorded outside capture windows too.
    pub between_windows: bool,
    /// Its calls come from our own wrapper, and so have no correlation id.
    pub is_wrapped: bool,
    /// The name of each status that it can return.
    pub errors: &'static [(u32, &'static str)],
}

impl CallInfo {
    pub fn error_name(&self, status: u32) -> Name {
        match self.errors.iter().find(|(code, _)| *code == status) {
            Some((_, name)) => (*name).into(),
            None => format!("error {status}").into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launch {
    /// Always yields exactly one record.
    Kernel,
    Graph,
    /// A copy or memset, which yields none when it is empty and can yield several as a batch.
    Other,
}

pub struct Exit {
    pub depth: u8,
    pub correlation: u32,
    pub status: u32,
    pub captured: bool,
    /// Of the kernel that it launched.
    pub local_bytes: Option<u32>,
}

#[derive(Clone, Copy)]
pub enum StreamRef {
    /// The current context's default stream.
    Default,
    PerThread(Option<StreamId>),
    Created(Handle),
}
