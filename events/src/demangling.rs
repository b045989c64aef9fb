//! The one spelling of a C++ name, in traces and in what is compared with them.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use crate::Name;

/// Substitutions let a short symbol expand without bound. Such a name stays mangled.
const MAX_DEMANGLED_BYTES: usize = 32 << 10;
/// CUTLASS and PyTorch nest deeper than the demangler's default.
const MAX_NESTING: u32 = 1024;

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0 += text;
        if self.0.len() <= MAX_DEMANGLED_BYTES { Ok(()) } else { Err(std::fmt::Error) }
    }
}

/// `None` for a name that stays as it is.
pub fn demangle(mangled: &str) -> Option<Name> {
    // Without the check, a C kernel called `f` would come out as `float`.
    mangled.strip_prefix("_Z")?;
    let parsing = ParseOptions::default().recursion_limit(MAX_NESTING);
    let printing = DemangleOptions::new().recursion_limit(MAX_NESTING);
    let mut text = Bounded(String::new());
    Symbol::new_with_options(mangled, &parsing)
        .ok()?
        .structured_demangle(&mut text, &printing)
        .ok()?;
    Some(text.0.into())
}
