//! The samples' kernels. The PTX is checked in, so that building needs no CUDA compiler;
//! `regenerate` rewrites it from `kernels.cu`.
#![forbid(unsafe_code)]

use std::ffi::CStr;

/// Ends with the NUL that `cuModuleLoadData` needs.
pub const PTX: &str = concat!(include_str!("kernels.ptx"), "\0");

/// `delay(unsigned long long nanoseconds)`
pub const DELAY: &CStr = c"_Z5delayy";
/// `vector_add(const float *a, const float *b, float *sum, unsigned count)`
pub const VECTOR_ADD: &CStr = c"_Z10vector_addPKfS0_Pfj";
/// `empty()`
pub const EMPTY: &CStr = c"_Z5emptyv";
