//! Keeps the start and the end of a stream, in constant memory.

use std::collections::VecDeque;

use crate::Output;

pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    limit: usize,
    pub bytes: u64,
}

impl Capture {
    pub fn new(limit: u64) -> Self {
        Self {
            head: Vec::new(),
            tail: VecDeque::new(),
            limit: limit.try_into().unwrap_or(usize::MAX),
            bytes: 0,
        }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.bytes += chunk.len() as u64;
        let (head_limit, tail_limit) = (self.limit / 2, self.limit - self.limit / 2);
        let (head, rest) = chunk.split_at(chunk.len().min(head_limit - self.head.len()));
        self.head.extend(head);
        let rest = &rest[rest.len().saturating_sub(tail_limit)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(tail_limit));
        self.tail.extend(rest);
    }

    /// What it has, after which it starts again.
    pub fn take(&mut self) -> Output {
        std::mem::replace(self, Self::new(self.limit as u64)).finish()
    }

    fn finish(mut self) -> Output {
        let truncated = self.bytes > (self.head.len() + self.tail.len()) as u64;
        if truncated {
            // Leave out the halves of characters on both sides of the gap.
            self.head.truncate(self.head.len() - unfinished_character(&self.head));
            self.tail
                .drain(..self.tail.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count());
            let omitted = self.bytes - (self.head.len() + self.tail.len()) as u64;
            self.head.extend(format!("\n[{omitted} bytes omitted]\n").bytes());
        }
        self.head.extend(self.tail);
        let text = String::from_utf8(self.head)
            .unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into());
        Output { text, bytes: self.bytes, truncated }
    }
}

/// How many bytes at the end are the start of a character.
pub fn unfinished_character(bytes: &[u8]) -> usize {
    let is_cut = |length: &usize| {
        str::from_utf8(&bytes[bytes.len() - length..])
            .is_err_and(|e| e.valid_up_to() == 0 && e.error_len().is_none())
    };
    (1..=bytes.len().min(3)).find(is_cut).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn captured(limit: u64, text: &[u8], chunk: usize) -> Output {
        let mut capture = Capture::new(limit);
        text.chunks(chunk).for_each(|chunk| capture.push(chunk));
        capture.finish()
    }

    #[test]
    fn chunk_sizes_make_no_difference() {
        for chunk in 1..12 {
            assert_eq!(captured(4, b"0123456789", chunk).text, "01\n[6 bytes omitted]\n89");
            assert_eq!(captured(10, "0123é6789".as_bytes(), chunk).text, "0123é6789");
            assert_eq!(captured(0, b"01", chunk).text, "\n[2 bytes omitted]\n");
        }
    }

    #[test]
    fn the_gap_splits_no_character() {
        assert_eq!(captured(8, "€€€€".as_bytes(), 5).text, "€\n[6 bytes omitted]\n€");
    }
}
