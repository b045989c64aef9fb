//! The functions that loaded files take from others, and the slots in which the loader puts their addresses.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ops::Range;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Relaxed, Release};

use object::elf::{self, RelocationType};

use super::{fork, libraries, modules};

/// The kinds of relocation that fill a slot. The loader may leave the first until its first use.
#[cfg(target_arch = "x86_64")]
const SLOTS: [RelocationType; 3] =
    [elf::R_X86_64_JUMP_SLOT, elf::R_X86_64_GLOB_DAT, elf::R_X86_64_64];
#[cfg(target_arch = "aarch64")]
const SLOTS: [RelocationType; 3] =
    [elf::R_AARCH64_JUMP_SLOT, elf::R_AARCH64_GLOB_DAT, elf::R_AARCH64_ABS64];

pub struct Import {
    pub name: CString,
    /// A program that is not position-independent has given the function an address of its own.
    pub has_own_address: bool,
    slot: *mut *mut c_void,
    is_lazy: bool,
    /// The loader has made its page read-only.
    is_protected: bool,
}

fn start_of_page(address: usize) -> usize {
    // SAFETY: the call takes no pointers.
    address & !(unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize - 1)
}

impl Import {
    /// `None` until the loader has looked the function up, or once the file is gone.
    pub fn bound_to(&self) -> Option<*mut c_void> {
        let file = libraries::path_of(self.slot.cast())?;
        // SAFETY: the file is still there.
        let function = unsafe { AtomicPtr::from_ptr(self.slot) }.load(Relaxed);
        (!self.is_lazy || libraries::path_of(function) != Some(file)).then_some(function)
    }

    /// # Safety
    /// Its file must be loaded completely. `function` must take the same arguments.
    pub unsafe fn set(&self, function: *mut c_void) {
        let page = self.slot.map_addr(start_of_page).cast();
        // SAFETY: as the caller vouches. Other threads may be calling through it, and see either address.
        unsafe {
            let protect = |access| !self.is_protected || libc::mprotect(page, 1, access) == 0;
            if protect(libc::PROT_READ | libc::PROT_WRITE) {
                AtomicPtr::from_ptr(self.slot).store(function, Release);
                protect(libc::PROT_READ);
            }
        }
    }
}

/// Those whose names begin with `prefix`: of all files, or of the one with the handle `first` and the later ones.
/// `None` if a fork took too long.
pub fn named(prefix: &str, first: Option<*mut c_void>) -> Option<Vec<Import>> {
    let (mut first, mut imports) = (first.map(libraries::bias), Vec::new());
    fork::excluding_forks(|| {
        modules::for_each_loaded(|file| {
            first.take_if(|bias| *bias == Some(file.dlpi_addr as usize));
            if first.is_none() {
                // SAFETY: the file stays loaded during this call.
                unsafe { add(file, prefix, &mut imports) };
            }
            true
        });
    })?;
    Some(imports)
}

/// # Safety
/// `file` must describe a file that is loaded.
unsafe fn add(file: &libc::dl_phdr_info, prefix: &str, imports: &mut Vec<Import>) -> Option<()> {
    let bias = file.dlpi_addr as usize;
    // SAFETY: the loader has read the same tables, by the same rules.
    unsafe {
        let headers = std::slice::from_raw_parts(file.dlpi_phdr, file.dlpi_phnum.into());
        let segments = |kind, flags: u32| {
            let chosen = headers
                .iter()
                .filter(move |own| own.p_type == kind && own.p_flags & flags == flags);
            chosen.map(|header| -> Range<usize> {
                let start = bias.wrapping_add(header.p_vaddr as usize);
                start..start + header.p_memsz as usize
            })
        };
        let dynamic = segments(libc::PT_DYNAMIC, 0).next()?;
        let entries: &[[usize; 2]] = std::slice::from_raw_parts(
            std::ptr::with_exposed_provenance(dynamic.start),
            dynamic.len() / size_of::<[usize; 2]>(),
        );
        let value = |tag: elf::DynamicTag| {
            let mut entries = entries.iter().take_while(|[own, _]| *own != 0);
            entries.find(|[own, _]| *own == tag.0 as usize).map(|[_, value]| *value)
        };
        // The loader adds the bias in place, unless that table is read-only.
        let table = |tag| value(tag).map(|at| if at < bias { bias.wrapping_add(at) } else { at });
        let relocations = |tag, size| -> &[libc::Elf64_Rela] {
            let Some((at, bytes)) = table(tag).zip(value(size)) else { return &[] };
            let first = std::ptr::with_exposed_provenance(at);
            std::slice::from_raw_parts(first, bytes / size_of::<libc::Elf64_Rela>())
        };
        let symbols = std::ptr::with_exposed_provenance::<libc::Elf64_Sym>(table(elf::DT_SYMTAB)?);
        let names = std::ptr::with_exposed_provenance::<c_char>(table(elf::DT_STRTAB)?);
        let protected = segments(libc::PT_GNU_RELRO, 0).next().unwrap_or(0..0);
        let protected = start_of_page(protected.start)..start_of_page(protected.end);
        // Those without a symbol come first, and a large library has a million.
        let of_data = relocations(elf::DT_RELA, elf::DT_RELASZ).iter();
        let of_data = of_data.skip(value(elf::DT_RELACOUNT).unwrap_or(0));
        for one in relocations(elf::DT_JMPREL, elf::DT_PLTRELSZ).iter().chain(of_data) {
            let (kind, symbol) =
                (RelocationType(one.r_info as u32), &*symbols.add((one.r_info >> 32) as usize));
            if !SLOTS.contains(&kind) || symbol.st_shndx != 0 {
                continue;
            }
            let name = CStr::from_ptr(names.add(symbol.st_name as usize));
            let at = bias.wrapping_add(one.r_offset as usize);
            if name.to_bytes().starts_with(prefix.as_bytes())
                && at.is_multiple_of(size_of::<usize>())
                && segments(libc::PT_LOAD, libc::PF_W).any(|segment| segment.contains(&at))
            {
                imports.push(Import {
                    name: name.into(),
                    has_own_address: symbol.st_value != 0,
                    slot: std::ptr::with_exposed_provenance_mut(at),
                    is_lazy: kind == SLOTS[0],
                    is_protected: protected.contains(&at),
                });
            }
        }
    }
    Some(())
}
