//! Reading memory that another thread or process may change or free meanwhile.

use std::ffi::c_void;

/// The smallest page that any kernel has. It is mapped whole or not at all.
const PAGE: usize = 4096;
/// What one system call takes.
const MAX_PIECES: usize = 1024;

/// Has the processor fetch what is at `place`, which need not be valid, into this core's cache.
#[inline]
pub fn prepare_to_write<T>(place: *const T) {
    // SAFETY: it is only a hint, and cannot fault.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetchw [{}]", in(reg) place, options(nostack, preserves_flags, readonly));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) place, options(nostack, preserves_flags, readonly));
    }
}

pub trait Memory {
    /// `None` if not all of it can be read.
    fn read(&mut self, address: usize, into: &mut [u8]) -> Option<()>;

    /// Reads `length` bytes at each address, and joins them.
    fn read_each(&mut self, addresses: &[usize], length: usize) -> Option<Vec<u8>> {
        let mut all = vec![0; addresses.len() * length];
        for (address, into) in addresses.iter().zip(all.chunks_mut(length)) {
            self.read(*address, into)?;
        }
        Some(all)
    }

    #[inline]
    fn array<const N: usize>(&mut self, address: usize) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    #[inline]
    fn word(&mut self, address: usize) -> Option<usize> {
        self.array(address).map(usize::from_ne_bytes)
    }

    #[inline]
    fn int(&mut self, address: usize) -> Option<i32> {
        self.array(address).map(i32::from_ne_bytes)
    }

    fn bytes(&mut self, address: usize, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read(address, &mut bytes).map(|()| bytes)
    }
}

/// Plain loads, for what cannot change.
pub struct Direct(());

impl Direct {
    /// # Safety
    /// Every address that it is given must be readable, or in the first page.
    pub unsafe fn new() -> Self {
        Self(())
    }
}

impl Memory for Direct {
    #[inline]
    fn read(&mut self, address: usize, into: &mut [u8]) -> Option<()> {
        if address < PAGE {
            return None;
        }
        let from = std::ptr::with_exposed_provenance::<u8>(address);
        // SAFETY: as whoever made this vouched.
        unsafe { std::ptr::copy_nonoverlapping(from, into.as_mut_ptr(), into.len()) };
        Some(())
    }
}

/// Reads through the kernel, so that a stale pointer is an error and not a crash. It keeps each page
/// as it first saw it, which saves calls and makes what it reads of one moment.
pub struct Snapshot {
    pid: u32,
    addresses: Vec<usize>,
    pages: Vec<u8>,
}

impl Snapshot {
    const MAX_PAGES: usize = 64;

    pub fn of(pid: u32) -> Self {
        Self { pid, addresses: Vec::new(), pages: Vec::new() }
    }

    /// Later reads see memory as it is then.
    pub fn refresh(&mut self) -> &mut Self {
        self.addresses.clear();
        self
    }

    /// As it is now, and without keeping the page.
    pub fn current_word(&self, address: usize) -> Option<usize> {
        let mut bytes = [0; 8];
        copy(self.pid, &[address], &mut bytes).map(|()| usize::from_ne_bytes(bytes))
    }

    fn page(&mut self, address: usize) -> Option<&[u8]> {
        let index = match self.addresses.iter().rposition(|known| *known == address) {
            Some(index) => index,
            None => {
                let index = self.addresses.len() % Self::MAX_PAGES;
                self.addresses.truncate(index);
                self.pages.resize(self.pages.len().max((index + 1) * PAGE), 0);
                copy(self.pid, &[address], &mut self.pages[index * PAGE..][..PAGE])?;
                self.addresses.push(address);
                index
            }
        };
        Some(&self.pages[index * PAGE..][..PAGE])
    }
}

/// Fills `into` with equal pieces from `addresses`.
fn copy(pid: u32, addresses: &[usize], into: &mut [u8]) -> Option<()> {
    let iov_len = into.len() / addresses.len();
    let piece = |&address: &usize| libc::iovec { iov_base: address as *mut c_void, iov_len };
    let pieces: Vec<_> = addresses.iter().map(piece).collect();
    let own = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    // SAFETY: the kernel writes only to `into`. A sanitiser's wrapper would take this for a race.
    let copied = unsafe {
        libc::syscall(
            libc::SYS_process_vm_readv,
            pid,
            &own,
            1usize,
            pieces.as_ptr(),
            pieces.len(),
            0usize,
        )
    };
    (copied == into.len() as libc::c_long).then_some(())
}

impl Memory for Snapshot {
    fn read(&mut self, mut address: usize, mut into: &mut [u8]) -> Option<()> {
        while !into.is_empty() {
            let rest = &self.page(address & !(PAGE - 1))?[address % PAGE..];
            let part = into.split_off_mut(..rest.len().min(into.len()))?;
            part.copy_from_slice(&rest[..part.len()]);
            address = address.checked_add(part.len())?;
        }
        Some(())
    }

    fn read_each(&mut self, addresses: &[usize], length: usize) -> Option<Vec<u8>> {
        let mut all = vec![0; addresses.len() * length];
        for (some, into) in addresses.chunks(MAX_PIECES).zip(all.chunks_mut(MAX_PIECES * length)) {
            copy(self.pid, some, into)?;
        }
        Some(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_reads_across_pages_and_survives_bad_addresses() {
        let data: Vec<_> = (0..100 * PAGE).map(|index| (index % 251) as u8).collect();
        let (start, mut memory) = (data.as_ptr().addr(), Snapshot::of(std::process::id()));
        assert_eq!(memory.bytes(start + 5, data.len() - 5).unwrap(), data[5..]);
        assert_eq!(memory.read_each(&[start + 251, start + 2], 2).unwrap(), [0, 1, 2, 3]);
        for address in [0, 8, usize::MAX - 3, 1 << 62] {
            assert_eq!((memory.word(address), memory.current_word(address)), (None, None));
            assert_eq!(memory.read_each(&[start, address], 8), None);
        }
    }
}
