//! Stacks for processes that share the host's memory.

use std::ptr;

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

use super::Result;

/// Only the pages that get used are ever resident.
const SIZE: usize = 256 * 1024;
/// A multiple of every page size.
const GUARD: usize = 64 * 1024;

/// A mapping with an inaccessible guard at its low end.
#[derive(Debug)]
pub struct Stack(usize);

impl Stack {
    pub fn new() -> Result<Self> {
        let flags = MapFlags::PRIVATE | MapFlags::STACK;
        // SAFETY: a fresh mapping overlaps nothing.
        let start =
            unsafe { mm::mmap_anonymous(ptr::null_mut(), SIZE, ProtFlags::empty(), flags)? };
        let stack = Self(start as usize);
        let usable = MprotectFlags::READ | MprotectFlags::WRITE;
        // SAFETY: the range lies within that mapping.
        unsafe { mm::mprotect(start.byte_add(GUARD), SIZE - GUARD, usable)? };
        Ok(stack)
    }

    /// The kernel lists it as one mapping with whatever of its kind lies just above.
    pub fn take_out_of(&self, mapping: &mut std::ops::Range<usize>) {
        if mapping.contains(&(self.top() - 1)) {
            mapping.start = self.top();
        }
    }

    pub(super) fn top(&self) -> usize {
        self.0 + SIZE
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: `spawn` requires that no process runs on a stack when it is dropped.
        let _ = unsafe { mm::munmap(self.0 as *mut _, SIZE) };
    }
}
