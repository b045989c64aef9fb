//! The functions that a loaded file takes from others, and the slots in which the loader puts their addresses.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Release};

use object::elf;

/// The kinds of relocation that fill such a slot.
#[cfg(target_arch = "x86_64")]
const SLOTS: [elf::RelocationType; 2] = [elf::R_X86_64_JUMP_SLOT, elf::R_X86_64_GLOB_DAT];
#[cfg(target_arch = "aarch64")]
const SLOTS: [elf::RelocationType; 2] = [elf::R_AARCH64_JUMP_SLOT, elf::R_AARCH64_GLOB_DAT];

pub struct Import<'a> {
    pub name: &'a CStr,
    pub slot: Slot,
    /// A program that is not position-independent gives the function an address of its own, which leads to the slot.
    pub has_own_address: bool,
}

pub struct Slot {
    pub address: *mut *mut c_void,
    /// The loader has made its page read-only.
    is_protected: bool,
}

fn page_bytes() -> usize {
    // SAFETY: the call takes no pointers.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

impl Slot {
    /// # Safety
    /// Its file must be loaded completely, and stay so. `function` must take the same arguments.
    pub unsafe fn set(&self, function: *mut c_void) {
        let page = self.address.map_addr(|address| address & !(page_bytes() - 1)).cast();
        // SAFETY: as the caller vouches. Other threads may be calling through it, and see either address.
        unsafe {
            let protect = |access| !self.is_protected || libc::mprotect(page, 1, access) == 0;
            if protect(libc::PROT_READ | libc::PROT_WRITE) {
                AtomicPtr::from_ptr(self.address).store(function, Release);
                protect(libc::PROT_READ);
            }
        }
    }
}

/// # Safety
/// `file` must stay loaded while the imports are used.
pub unsafe fn of<'a>(
    file: &libc::dl_phdr_info,
) -> Option<impl Iterator<Item = Import<'a>> + use<'a>> {
    let bias = file.dlpi_addr as usize;
    // SAFETY: the loader has read the same tables, by the same rules.
    unsafe {
        let headers = std::slice::from_raw_parts(file.dlpi_phdr, file.dlpi_phnum.into());
        let segment = |kind| {
            let header = headers.iter().find(|header| header.p_type == kind)?;
            let start = bias.wrapping_add(header.p_vaddr as usize);
            Some(start..start + header.p_memsz as usize)
        };
        let dynamic = segment(libc::PT_DYNAMIC)?;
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
        let relocations = |tag, size| -> &'a [libc::Elf64_Rela] {
            let Some((at, bytes)) = table(tag).zip(value(size)) else { return &[] };
            let first = std::ptr::with_exposed_provenance(at);
            std::slice::from_raw_parts(first, bytes / size_of::<libc::Elf64_Rela>())
        };
        let symbols = std::ptr::with_exposed_provenance::<libc::Elf64_Sym>(table(elf::DT_SYMTAB)?);
        let names = std::ptr::with_exposed_provenance::<c_char>(table(elf::DT_STRTAB)?);
        // Those without a symbol come first, and a large library has a million.
        let of_data = relocations(elf::DT_RELA, elf::DT_RELASZ).iter();
        let of_data = of_data.skip(value(elf::DT_RELACOUNT).unwrap_or(0));
        let all = relocations(elf::DT_JMPREL, elf::DT_PLTRELSZ).iter().chain(of_data);
        let (protected, page) = (segment(libc::PT_GNU_RELRO).unwrap_or(0..0), !(page_bytes() - 1));
        let protected = protected.start & page..protected.end & page;
        Some(all.filter(|one| SLOTS.contains(&elf::RelocationType(one.r_info as u32))).filter_map(
            move |one| {
                let symbol = &*symbols.add((one.r_info >> 32) as usize);
                let at = bias.wrapping_add(one.r_offset as usize);
                let address = std::ptr::with_exposed_provenance_mut(at);
                (symbol.st_shndx == 0).then(|| Import {
                    name: CStr::from_ptr(names.add(symbol.st_name as usize)),
                    slot: Slot { address, is_protected: protected.contains(&at) },
                    has_own_address: symbol.st_value != 0,
                })
            },
        ))
    }
}
