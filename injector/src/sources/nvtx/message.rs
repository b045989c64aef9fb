//! Copies of the text and attributes that a program passes to NVTX.

use std::ffi::{CStr, c_char};

use cupti_sys::*;
use tracer_events::{Name, Payload};

use crate::record::{Annotated, ShortText, Text};
use crate::sources::source::RawPayload;

/// A `nvtxDomainHandle_t` or `nvtxStringHandle_t` that we gave out, or null.
pub type NameHandle = Option<&'static Name>;

const MAX_TEXT: usize = 4096;
/// The payload is an array of [`PayloadData`], and `reserved0` its length.
const PAYLOAD_TYPE_EXTENDED: u32 = 0xdfbd_0009;

/// The three forms in which NVTX passes a message: `A`, `W` and `Ex`.
pub trait Message: Copy {
    /// # Safety
    /// The pointer must be null or valid, as NVTX requires of its callers.
    unsafe fn copy(self, domain: NameHandle) -> Annotated;

    /// The usual message, which is cheap to record: a short name, and nothing else.
    ///
    /// # Safety
    /// The same.
    unsafe fn only_short_text(self) -> Option<ShortText> {
        None
    }

    /// # Safety
    /// The same. What it returns lasts only as long as NVTX's call.
    unsafe fn raw_payload<'a>(self) -> Option<RawPayload<'a>> {
        None
    }
}

/// `nvtxPayloadData_t`, of the payload extension.
#[repr(C)]
pub struct PayloadData {
    schema: u64,
    size: usize,
    bytes: *const u8,
}

/// # Safety
/// `data` must be null, or point to `count` valid payloads.
pub unsafe fn first_payload<'a>(data: *const PayloadData, count: usize) -> Option<RawPayload<'a>> {
    // SAFETY: as the caller vouches. The largest size stands for one that only the schema gives.
    unsafe {
        let &PayloadData { schema, size, bytes } = data.as_ref().filter(|_| count > 0)?;
        let is_sized = !bytes.is_null() && size < usize::MAX;
        is_sized.then(|| RawPayload { schema, bytes: std::slice::from_raw_parts(bytes, size) })
    }
}

fn plain(text: Text, domain: NameHandle) -> Annotated {
    Annotated { text, domain, category: 0, payload: None }
}

impl Message for *const c_char {
    unsafe fn copy(self, domain: NameHandle) -> Annotated {
        // SAFETY: it is a C string unless null.
        let bytes = if self.is_null() { &[] } else { unsafe { CStr::from_ptr(self) }.to_bytes() };
        plain(Text::copy(&String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_TEXT)])), domain)
    }

    #[inline(always)]
    unsafe fn only_short_text(self) -> Option<ShortText> {
        // SAFETY: as above.
        if self.is_null() { None } else { unsafe { ShortText::of_ascii(self.cast()) } }
    }
}

impl Message for *const wchar_t {
    unsafe fn copy(self, domain: NameHandle) -> Annotated {
        let limit = if self.is_null() { 0 } else { MAX_TEXT };
        // SAFETY: reading stops at the terminator.
        let units =
            (0..limit).map(|index| unsafe { *self.add(index) }).take_while(|&unit| unit != 0);
        let text: String =
            units.map(|unit| char::from_u32(unit as u32).unwrap_or('\u{fffd}')).collect();
        plain(Text::copy(&text), domain)
    }
}

/// # Safety
/// `kind` must say which member of `value` is set, and that must be null or valid.
pub unsafe fn tagged_text(kind: i32, value: nvtxMessageValue_t) -> Text {
    // SAFETY: as the caller vouches; a registered string is a handle from `register`.
    unsafe {
        match kind as u32 {
            NVTX_MESSAGE_TYPE_ASCII => value.ascii.copy(None).text,
            NVTX_MESSAGE_TYPE_UNICODE => value.unicode.copy(None).text,
            NVTX_MESSAGE_TYPE_REGISTERED if !value.registered.is_null() => {
                Text::Registered(&*value.registered.cast())
            }
            _ => Text::copy(""),
        }
    }
}

impl Message for *const nvtxEventAttributes_v2 {
    unsafe fn copy(self, domain: NameHandle) -> Annotated {
        // SAFETY: it is valid unless null, and `payloadType` says which member is set.
        unsafe {
            let Some(event) = self.as_ref() else { return std::ptr::null::<c_char>().copy(domain) };
            let payload = match event.payloadType as u32 {
                NVTX_PAYLOAD_TYPE_UNSIGNED_INT64 => Some(Payload::Unsigned(event.payload.ullValue)),
                NVTX_PAYLOAD_TYPE_UNSIGNED_INT32 => {
                    Some(Payload::Unsigned(event.payload.uiValue.into()))
                }
                NVTX_PAYLOAD_TYPE_INT64 => Some(Payload::Signed(event.payload.llValue)),
                NVTX_PAYLOAD_TYPE_INT32 => Some(Payload::Signed(event.payload.iValue.into())),
                NVTX_PAYLOAD_TYPE_DOUBLE => Some(Payload::Float(event.payload.dValue)),
                NVTX_PAYLOAD_TYPE_FLOAT => Some(Payload::Float(event.payload.fValue.into())),
                _ => None,
            };
            let text = tagged_text(event.messageType, event.message);
            Annotated { text, domain, category: event.category, payload }
        }
    }

    #[inline(always)]
    unsafe fn only_short_text(self) -> Option<ShortText> {
        // SAFETY: as above, and `messageType` says which member is set.
        unsafe {
            let event =
                self.as_ref().filter(|event| event.category == 0 && event.payloadType == 0)?;
            (event.messageType as u32 == NVTX_MESSAGE_TYPE_ASCII)
                .then(|| event.message.ascii.only_short_text())?
        }
    }

    unsafe fn raw_payload<'a>(self) -> Option<RawPayload<'a>> {
        // SAFETY: as above.
        unsafe {
            let event =
                self.as_ref().filter(|event| event.payloadType as u32 == PAYLOAD_TYPE_EXTENDED)?;
            let data = std::ptr::with_exposed_provenance(event.payload.ullValue as usize);
            first_payload(data, event.reserved0.max(0) as usize)
        }
    }
}
