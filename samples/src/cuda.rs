//! Driver calls, one for one. cudarc's safe layer would add calls of its own to the trace.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use anyhow::{Context as _, Result, ensure};
pub use cudarc::driver::sys;

/// `call!(cuCtxSynchronize())` makes a driver call, and names it in the error.
///
/// The samples pass only live handles, and pointers to memory of the size that they state.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: see above.
        anyhow::Context::context(unsafe { $crate::cuda::sys::$function($($argument),*) }.result(), stringify!($function))
    };
}
pub(crate) use call;

/// `create!(cuStreamCreate(_, flags))` is `call!` for a function whose result is its first argument.
macro_rules! create {
    ($function:ident(_ $(, $argument:expr)* $(,)?)) => {{
        let mut result = Default::default();
        $crate::cuda::call!($function(&mut result $(, $argument)*)).map(|()| result)
    }};
}
pub(crate) use create;

pub fn init() -> Result<()> {
    // SAFETY: loading NVIDIA's driver library has no precondition.
    ensure!(unsafe { sys::is_culib_present() }, "there is no NVIDIA driver (libcuda.so.1)");
    call!(cuInit(0)).context("there is no usable GPU")
}

/// Any thread may push a context.
#[derive(Clone, Copy)]
pub struct Context(pub sys::CUcontext);

// SAFETY: the driver API is thread-safe.
unsafe impl Send for Context {}
// SAFETY: as for `Send`.
unsafe impl Sync for Context {}

impl Context {
    /// Retains GPU 0's primary context, runs `body` with it current, and releases it.
    pub fn with_primary(body: impl FnOnce(Self) -> Result<()>) -> Result<()> {
        let context = create!(cuDevicePrimaryCtxRetain(_, 0))?;
        call!(cuCtxSetCurrent(context))?;
        body(Self(context))?;
        call!(cuCtxSetCurrent(null_mut()))?;
        call!(cuDevicePrimaryCtxRelease_v2(0))
    }
}

#[derive(Clone, Copy)]
pub struct Kernel(sys::CUfunction);

// SAFETY: the driver API is thread-safe.
unsafe impl Send for Kernel {}
// SAFETY: as for `Send`.
unsafe impl Sync for Kernel {}

impl Kernel {
    /// Loads the PTX into the current context.
    pub fn load(name: &CStr) -> Result<Self> {
        let module = create!(cuModuleLoadData(_, tracer_kernels::PTX.as_ptr().cast()))?;
        Ok(Self(create!(cuModuleGetFunction(_, module, name.as_ptr()))?))
    }

    /// Every argument of the kernels fits in 64 bits.
    pub fn launch<const N: usize>(
        self,
        stream: sys::CUstream,
        blocks: u32,
        threads: u32,
        arguments: [u64; N],
    ) -> Result<()> {
        let mut pointers =
            arguments.each_ref().map(|argument| std::ptr::from_ref(argument) as *mut c_void);
        let pointers = if N == 0 { null_mut() } else { pointers.as_mut_ptr() };
        call!(cuLaunchKernel(self.0, blocks, 1, 1, threads, 1, 1, 0, stream, pointers, null_mut()))
    }
}

pub fn non_blocking_stream() -> Result<sys::CUstream> {
    create!(cuStreamCreate(_, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))
}
