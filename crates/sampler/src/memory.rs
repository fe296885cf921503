//! Reads another process's memory. Whatever comes back may be stale or torn.

use libc::{iovec, pid_t};
use std::io;

const PAGE: usize = 4096;
/// The most pieces that one system call takes.
const MAX_PIECES: usize = 1024;

/// The address space of a process.
#[derive(Clone, Copy)]
pub struct Memory(pub pid_t);

impl Memory {
    pub fn read(self, address: usize, into: &mut [u8]) -> io::Result<()> {
        self.gather(&[address], into)
    }

    /// Fills `into` with a piece of equal length from each address.
    pub fn gather(self, addresses: &[usize], into: &mut [u8]) -> io::Result<()> {
        if into.is_empty() {
            return Ok(());
        }
        let iov_len = into.len() / addresses.len();
        let batches = addresses.chunks(MAX_PIECES);
        for (addresses, into) in batches.zip(into.chunks_mut(MAX_PIECES * iov_len)) {
            let remote = Vec::from_iter(addresses.iter().map(|&address| iovec {
                iov_base: address as *mut _,
                iov_len,
            }));
            let local = iovec {
                iov_base: into.as_mut_ptr().cast(),
                iov_len: into.len(),
            };
            // SAFETY: only `into` is written. The kernel checks the other process's addresses.
            let count = unsafe {
                libc::process_vm_readv(self.0, &local, 1, remote.as_ptr(), remote.len() as _, 0)
            };
            match usize::try_from(count) {
                Ok(count) if count == into.len() => {}
                Ok(_) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Err(_) => return Err(io::Error::last_os_error()),
            }
        }
        Ok(())
    }

    pub fn array<const N: usize>(self, address: usize) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).ok().map(|()| bytes)
    }

    pub fn vector(self, address: usize, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read(address, &mut bytes).ok().map(|()| bytes)
    }

    pub fn word(self, object: usize, offset: usize) -> Option<usize> {
        (self.array(object.checked_add(offset)?)).map(usize::from_ne_bytes)
    }
}

pub fn array_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

pub fn word_at(bytes: &[u8], offset: usize) -> Option<usize> {
    array_at(bytes, offset).map(usize::from_ne_bytes)
}

pub fn int_at(bytes: &[u8], offset: usize) -> Option<i32> {
    array_at(bytes, offset).map(i32::from_ne_bytes)
}

/// Reads each page once, so that a walk along a stack is quick and sees nearly one moment.
pub struct Snapshot<'a> {
    pub memory: Memory,
    /// What the kernel has copied already, and from where.
    copy: (usize, &'a [u8]),
    pages: Vec<(usize, Vec<u8>)>,
}

impl<'a> Snapshot<'a> {
    pub fn new(memory: Memory) -> Self {
        Self::with_copy(memory, 0, &[])
    }

    pub fn with_copy(memory: Memory, address: usize, bytes: &'a [u8]) -> Self {
        Self {
            memory,
            copy: (address, bytes),
            pages: Vec::new(),
        }
    }

    /// The field must lie within a page, as an aligned one does.
    pub fn array<const N: usize>(&mut self, object: usize, offset: usize) -> Option<[u8; N]> {
        let address = object.checked_add(offset)?;
        if let Some(copied) = array_at(self.copy.1, address.wrapping_sub(self.copy.0)) {
            return Some(copied);
        }
        let start = address & !(PAGE - 1);
        if let Some((_, page)) = self.pages.iter().rfind(|page| page.0 == start) {
            return array_at(page, address - start);
        }
        let page = self.memory.vector(start, PAGE)?;
        array_at(&self.pages.push_mut((start, page)).1, address - start)
    }

    pub fn word(&mut self, object: usize, offset: usize) -> Option<usize> {
        self.array(object, offset).map(usize::from_ne_bytes)
    }
}
