//! What a program says about itself: ranges, marks and names.

use tracer_events::{Name, Payload, RangeId, ThreadId};

use super::call::Handle;

/// Text from the program. The handles that we give to NVTX are leaked [`Name`]s.
pub enum Text {
    Short(ShortText),
    Copied(Name),
    Registered(&'static Name),
}

/// Held in place: memory that one thread allocates and another frees costs both.
/// Zeros fill the rest.
#[derive(Clone, Copy, PartialEq)]
pub struct ShortText(pub(super) [u64; Self::WORDS]);

impl ShortText {
    pub(super) const WORDS: usize = 4;

    pub fn new(text: &str) -> Option<Self> {
        let mut words = [[0; 8]; Self::WORDS];
        words.as_flattened_mut().get_mut(..text.len())?.copy_from_slice(text.as_bytes());
        Some(Self(words.map(u64::from_le_bytes)))
    }

    /// `None` unless it is short, and all ASCII.
    ///
    /// # Safety
    /// `text` must be a C string.
    #[inline(always)]
    pub unsafe fn of_ascii(text: *const u8) -> Option<Self> {
        let mut words = [0; Self::WORDS];
        for (index, word) in words.iter_mut().enumerate() {
            for place in 0..8 {
                // SAFETY: no earlier byte was the terminator.
                match unsafe { *text.add(8 * index + place) } {
                    byte @ 1..0x80 => *word |= u64::from(byte) << (8 * place),
                    0 => return Some(Self(words)),
                    _ => return None,
                }
            }
        }
        None
    }

    pub fn as_str(&self) -> &str {
        const { assert!(cfg!(target_endian = "little")) };
        // SAFETY: words can be read as bytes.
        let bytes: &[u8; 8 * Self::WORDS] = unsafe { &*self.0.as_ptr().cast() };
        let length = bytes.iter().position(|byte| *byte == 0).unwrap_or(bytes.len());
        std::str::from_utf8(&bytes[..length]).unwrap_or_default()
    }
}

pub struct Annotated {
    pub text: Text,
    pub domain: Option<&'static Name>,
    pub category: u32,
    pub payload: Option<Payload>,
}

pub enum Nvtx {
    Push(Annotated, u32),
    Pop(Option<&'static Name>, u32),
    Start(Annotated, RangeId),
    End(RangeId),
    Mark(Annotated),
    Name(Named, Name),
}

pub enum Named {
    Thread(ThreadId),
    Context(Handle),
    Stream(Handle),
    Category(Option<&'static Name>, u32),
}

impl Text {
    pub fn copy(text: &str) -> Self {
        match ShortText::new(text) {
            Some(short) => Self::Short(short),
            None => Self::Copied(text.into()),
        }
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Short(text) => text.as_str(),
            Self::Copied(name) => name,
            Self::Registered(name) => name,
        }
    }

    pub fn into_name(self) -> Name {
        match self {
            Self::Short(text) => text.as_str().into(),
            Self::Copied(name) => name,
            Self::Registered(name) => name.clone(),
        }
    }
}

impl From<ShortText> for Annotated {
    fn from(text: ShortText) -> Self {
        Self { text: Text::Short(text), domain: None, category: 0, payload: None }
    }
}

impl Nvtx {
    pub fn text_bytes(&self) -> usize {
        match self {
            Self::Push(note, _) | Self::Start(note, _) | Self::Mark(note) => match &note.text {
                Text::Copied(text) => text.len(),
                Text::Short(_) | Text::Registered(_) => 0,
            },
            Self::Name(_, name) => name.len(),
            Self::Pop(..) | Self::End(_) => 0,
        }
    }
}
