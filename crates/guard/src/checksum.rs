//! A quick checksum. It is stored, and names files in the state folder, so it must not change.

/// Notices accidents, not attacks.
pub(crate) const fn checksum(mut bytes: &[u8]) -> u64 {
    const fn mix(sum: u64, word: u64) -> u64 {
        (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
    }
    let mut sum = bytes.len() as u64;
    while let Some((word, rest)) = bytes.split_first_chunk() {
        (sum, bytes) = (mix(sum, u64::from_le_bytes(*word)), rest);
    }
    while let Some((byte, rest)) = bytes.split_first() {
        (sum, bytes) = (mix(sum, *byte as u64), rest);
    }
    sum
}
