//! What was approved, within a bound.

use std::collections::VecDeque;

/// Beyond this many, the oldest approval is forgotten and would be asked for again.
pub const BOUND: usize = 1024;

/// Approvals by key, oldest first.
pub struct BoundedMap<T>(VecDeque<(String, T)>);

impl<T> Default for BoundedMap<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> BoundedMap<T> {
    pub fn insert(&mut self, key: String, value: T) {
        self.take(&key);
        if self.0.len() == BOUND {
            self.0.pop_front();
        }
        self.0.push_back((key, value));
    }

    pub fn get(&self, key: &str) -> Option<&T> {
        self.0.iter().find(|(known, _)| known == key).map(|(_, value)| value)
    }

    pub fn take(&mut self, key: &str) -> Option<T> {
        let at = self.0.iter().position(|(known, _)| known == key)?;
        self.0.remove(at).map(|(_, value)| value)
    }
}
