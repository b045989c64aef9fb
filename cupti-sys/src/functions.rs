//! CUPTI's functions, all present from 11.8 on.

use core::ffi::{CStr, c_char, c_void};

use crate::*;

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> CUptiResult,)*
        }

        impl Functions {
            /// Fails with the name of the first function that `lookup` returns null for.
            ///
            /// # Safety
            /// `lookup` must return null or CUPTI's function of that name, which stays loaded.
            pub unsafe fn resolve(lookup: impl Fn(&CStr) -> *mut c_void) -> Result<Self, &'static str> {
                Ok(Self {$(
                    $name: {
                        let name = concat!(stringify!($name), "\0").as_bytes();
                        let address = lookup(CStr::from_bytes_with_nul(name).unwrap_or_default());
                        type Function = unsafe extern "C" fn($($argument),*) -> CUptiResult;
                        // SAFETY: the caller vouches for the function, and null becomes `None`.
                        let function: Option<Function> = unsafe { core::mem::transmute(address) };
                        function.ok_or(stringify!($name))?
                    },
                )*})
            }
        }
    };
}

functions! {
    cuptiGetVersion(*mut u32);
    cuptiGetResultString(CUptiResult, *mut *const c_char);
    cuptiSetThreadIdType(CUpti_ActivityThreadIdType);
    cuptiSubscribe(*mut CUpti_SubscriberHandle, CUpti_CallbackFunc, *mut c_void);
    cuptiUnsubscribe(CUpti_SubscriberHandle);
    cuptiEnableCallback(u32, CUpti_SubscriberHandle, CUpti_CallbackDomain, CUpti_CallbackId);
    cuptiEnableDomain(u32, CUpti_SubscriberHandle, CUpti_CallbackDomain);
    cuptiGetTimestamp(*mut u64);
    cuptiGetCallbackName(CUpti_CallbackDomain, CUpti_CallbackId, *mut *const c_char);
    cuptiGetContextId(CUcontext, *mut u32);
    cuptiGetDeviceId(CUcontext, *mut u32);
    cuptiGetStreamIdEx(CUcontext, CUstream, u8, *mut u32);
    cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc, CUpti_BuffersCallbackCompleteFunc);
    cuptiActivitySetAttribute(CUpti_ActivityAttribute, *mut usize, *mut c_void);
    cuptiActivityEnable(CUpti_ActivityKind);
    cuptiActivityDisable(CUpti_ActivityKind);
    cuptiActivityFlushAll(u32);
    cuptiActivityGetNextRecord(*mut u8, usize, *mut *mut CUpti_Activity);
    cuptiActivityGetNumDroppedRecords(CUcontext, u32, *mut usize);
}
