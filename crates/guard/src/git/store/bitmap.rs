//! Git's compressed bitmaps, with which a split index amends the shared one.

use super::take_u32;

/// The first `length` bits of the bitmap that `input` starts with.
pub(super) fn take(input: &mut &[u8], length: usize) -> Option<Vec<bool>> {
    let (_, count) = (take_u32(input)?, take_u32(input)? as usize);
    let (words, _) = input.split_off(..count.checked_mul(8)?)?.as_chunks();
    take_u32(input)?;
    let (mut words, mut bits) = (words.iter().map(|&word| u64::from_be_bytes(word)), Vec::new());
    // A marker holds a bit, how many words repeat it, and how many literal words follow.
    while let Some(marker) = words.next().filter(|_| bits.len() < length) {
        let run = ((marker >> 1) as u32 as usize).saturating_mul(64).min(length);
        bits.resize(bits.len() + run, marker & 1 == 1);
        for word in words.by_ref().take((marker >> 33) as usize).take(length.div_ceil(64)) {
            bits.extend((0..64).map(|bit| word >> bit & 1 == 1));
        }
    }
    bits.resize(length, false);
    Some(bits)
}
