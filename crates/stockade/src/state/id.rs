//! Names for runs, sessions and requests, which sort by time.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

/// Crockford's base 32, which sorts as its values do.
const DIGITS: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";

/// Ten digits of the time in milliseconds, and six random ones.
pub fn new() -> String {
    let millis = u128::from(now_ms());
    let value = millis << 30 | u128::from(RandomState::new().hash_one(millis) >> 34);
    (0..16).rev().map(|place| char::from(DIGITS[(value >> (5 * place)) as usize & 31])).collect()
}

pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
