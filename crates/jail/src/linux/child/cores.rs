//! Puts the processes that build a sandbox on different cores.
//!
//! A scheduler tends to queue a new or woken process behind the one that caused it, expecting that
//! one to sleep. Here it goes on working, and each step is over before the load would be balanced.

use crate::linux::sys;

const WORDS: usize = 16;

/// The cores that the caller may use, which the command gets too.
#[derive(Clone, Copy)]
pub struct Cores([u64; WORDS]);

impl Cores {
    /// `None` if there is only one, or more than fit.
    pub fn allowed() -> Option<Self> {
        let mut cores = [0; WORDS];
        sys::affinity(&mut cores).ok()?;
        (cores.iter().map(|word| word.count_ones()).sum::<u32>() > 1).then_some(Self(cores))
    }

    /// These without the one that this process is on.
    pub fn others(self) -> Self {
        self.choose(|allowed, own| allowed & !own)
    }

    /// Only the one that this process is on.
    pub fn own(self) -> Self {
        self.choose(|_, own| own)
    }

    fn choose(self, choose: fn(u64, u64) -> u64) -> Self {
        let mut core = 0;
        let _ = sys::current_core(&mut core);
        let own = |word| u64::from(word == core as usize / 64) << (core % 64);
        Self(std::array::from_fn(|word| choose(self.0[word], own(word))))
    }

    /// Keeps `process` to these. It is only a hint, so it may fail.
    pub fn give(self, process: i32) {
        let _ = sys::set_affinity(process, &self.0);
    }

    /// Lets this process use them all again. That fails only if none of them is allowed any more,
    /// and then the kernel has already chosen others.
    pub fn restore(self) {
        let _ = sys::set_affinity(0, &self.0);
    }
}
