//! Blanks secrets out of a stream, keeping its length so that its framing holds.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use memchr::memmem;

use super::Frames;

/// Less of a secret's Base64 than this turns up by chance.
const MIN_ENCODED: usize = 8;
/// With letters and digits, what tokens and their encodings are usually made of.
const TOKEN_MARKS: &[u8] = b"-_.~+/=%";

#[derive(Default)]
pub struct Redactor {
    needles: Vec<Vec<u8>>,
    /// The stream's latest bytes, as they came.
    held: Vec<u8>,
    /// How many of those have been passed on already.
    passed: usize,
    frames: Option<Frames>,
}

impl Redactor {
    pub fn add(&mut self, needle: Vec<u8>) {
        if !needle.is_empty() && !self.needles.contains(&needle) {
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
            self.needles.extend(own.filter(|own| own.len() >= MIN_ENCODED).map(Vec::from));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.needles.is_empty()
    }

    /// From now on, nothing is held back at the end of one of these frames.
    pub fn follow(&mut self, frames: Frames) {
        self.frames = Some(frames);
    }

    pub fn holds_back(&self) -> bool {
        self.passed < self.held.len()
    }

    /// Whether a field's name, which has been put in lower case, held a secret.
    pub fn is_in_name(&self, name: &str) -> bool {
        let holds = |needle: &Vec<u8>| {
            name.as_bytes().windows(needle.len()).any(|part| part.eq_ignore_ascii_case(needle))
        };
        self.needles.iter().any(holds)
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

    /// Redacts the next piece of a stream, and holds back its last word. What is held must not
    /// depend on whether it begins a needle: the reader could then test guesses a letter at a time.
    pub fn pass(&mut self, piece: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(piece);
        if self.frames.as_mut().is_some_and(|frames| !frames.is_open_after(piece)) {
            return self.finish();
        }
        let in_token = |byte: &u8| byte.is_ascii_alphanumeric() || TOKEN_MARKS.contains(byte);
        let only_tokens = self.needles.iter().flatten().all(in_token);
        let in_word = |byte: &&u8| in_token(byte) || !(only_tokens || byte.is_ascii_control());
        let waiting = self.held.iter().rev().take(self.longest()).take_while(in_word).count();
        self.release(self.held.len() - waiting)
    }

    /// What was held back, now that the stream or one of its messages has ended.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.held.len())
    }

    fn release(&mut self, end: usize) -> Vec<u8> {
        let end = end.max(self.passed);
        let mut redacted = self.whole(&self.held);
        redacted.truncate(end);
        redacted.drain(..self.passed);
        // A needle that reaches past `end` must be found again next time.
        let kept_from = end.saturating_sub(self.longest());
        self.held.drain(..kept_from);
        self.passed = end - kept_from;
        redacted
    }

    fn longest(&self) -> usize {
        self.needles.iter().map(Vec::len).max().unwrap_or(0)
    }
}
