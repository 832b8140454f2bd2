//! Puts the processes that build a sandbox on different cores.
//!
//! A scheduler tends to queue a new or woken process behind the one that caused it, expecting that
//! one to sleep. Here it goes on working, and each step is over before the load would be balanced.

use super::sys;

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

    /// Keeps `process` off this one's core.
    pub fn keep_apart(self, process: i32) {
        self.steer(process, |allowed, own| allowed & !own);
    }

    /// Leaves this one's core to `process`, as it is about to sleep.
    pub fn hand_over(self, process: i32) {
        self.steer(process, |_, own| own);
    }

    /// It is only a hint, so it may fail.
    fn steer(self, process: i32, choose: fn(u64, u64) -> u64) {
        let mut core = 0;
        let _ = sys::current_core(&mut core);
        let own = |word| u64::from(word == core as usize / 64) << (core % 64);
        let chosen: [_; WORDS] = std::array::from_fn(|word| choose(self.0[word], own(word)));
        let _ = sys::set_affinity(process, &chosen);
    }

    /// Lets this process use them all again. That fails only if none of them is allowed any more,
    /// and then the kernel has already chosen others.
    pub fn restore(self) {
        let _ = sys::set_affinity(0, &self.0);
    }
}
