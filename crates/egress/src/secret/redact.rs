//! Blanks secrets out of a stream, keeping its length so that its framing holds.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use memchr::memmem;

/// Less of a secret's Base64 than this turns up by chance.
const SHORTEST_ENCODED: usize = 8;
/// The start of a secret that needn't be held back where a peer may be waiting for it.
const HARMLESS_START: usize = 4;

#[derive(Default)]
pub struct Redactor {
    needles: Vec<Vec<u8>>,
    /// The stream's latest bytes, as they came, where they may be the start of a needle.
    held: Vec<u8>,
    /// How many of those have been passed on already.
    passed: usize,
    eager: bool,
}

impl Redactor {
    pub fn add(&mut self, needle: Vec<u8>) {
        if !needle.is_empty() {
            self.needles.push(needle);
        }
    }

    /// Adds a value, and what it becomes in Base64 wherever it starts in the encoded text.
    pub fn add_with_encodings(&mut self, value: &[u8]) {
        self.add(value.to_vec());
        for lead in 0..3 {
            let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..lead], value].concat());
            // The characters at either edge depend on the neighbours too.
            let own = encoded.get((lead * 8).div_ceil(6)..(lead + value.len()) * 8 / 6);
            self.needles.extend(own.filter(|own| own.len() >= SHORTEST_ENCODED).map(Vec::from));
        }
    }

    /// For a stream of messages, where one that ends like a secret's first letter must not stall.
    pub fn never_wait(&mut self) {
        self.eager = true;
    }

    pub fn is_idle(&self) -> bool {
        self.needles.is_empty()
    }

    /// Redacts something complete in itself.
    pub fn whole(&self, bytes: &[u8]) -> Vec<u8> {
        let mut redacted = bytes.to_vec();
        for needle in &self.needles {
            for at in memmem::find_iter(bytes, needle) {
                redacted[at..at + needle.len()].fill(b'*');
            }
        }
        redacted
    }

    /// Redacts the next piece of a stream. It holds back only an end that may begin a needle.
    pub fn pass(&mut self, piece: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(piece);
        let length = self.held.len();
        let open = self.needles.iter().map(|needle| overlap(&self.held, needle)).max().unwrap_or(0);
        let waiting = if self.eager && open <= HARMLESS_START { 0 } else { open };
        let end = (length - waiting).max(self.passed);
        let mut redacted = self.whole(&self.held);
        redacted.truncate(end);
        redacted.drain(..self.passed);
        // A needle that reaches into what is held back must be found again next time.
        let longest = self.needles.iter().map(Vec::len).max().unwrap_or(0);
        let kept_from = (length - open).saturating_sub(longest);
        self.held.drain(..kept_from);
        self.passed = end - kept_from;
        redacted
    }

    /// What was held back, now that the stream has ended.
    pub fn finish(&mut self) -> Vec<u8> {
        let held = std::mem::take(&mut self.held);
        self.whole(&held).split_off(std::mem::take(&mut self.passed))
    }
}

/// The longest end of `bytes` that begins `needle` without completing it.
fn overlap(bytes: &[u8], needle: &[u8]) -> usize {
    (1..needle.len()).rev().find(|&length| bytes.ends_with(&needle[..length])).unwrap_or(0)
}
