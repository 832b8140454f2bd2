//! One message a line, within limits.

use std::io::{self, BufRead, Read};

use serde_json::Value;

use super::Failure;

pub const MAX_DEPTH: usize = 64;
/// With room for the largest file in base64.
pub const REQUESTS: Bounds = Bounds { bytes: 72 << 20, values: 200_000 };

pub struct Bounds {
    pub bytes: usize,
    /// A parsed value is far larger than its shortest text, so the size alone would not bound memory.
    pub values: usize,
}

/// The next request, or `None` at the end.
pub fn read(input: &mut dyn BufRead) -> io::Result<Option<Result<Value, Failure>>> {
    let Some(line) = REQUESTS.next_line(input)? else { return Ok(None) };
    if REQUESTS.is_too_long(&line) {
        input.skip_until(b'\n')?;
    }
    let parse = |()| serde_json::from_slice(&line).map_err(Failure::unparsed);
    Ok(Some(REQUESTS.check(&line).and_then(parse)))
}

impl Bounds {
    /// The next line that isn't blank, or the start of one that is too long.
    pub fn next_line(&self, input: &mut dyn BufRead) -> io::Result<Option<Vec<u8>>> {
        loop {
            let mut line = Vec::new();
            if input.take(self.bytes as u64 + 1).read_until(b'\n', &mut line)? == 0 {
                return Ok(None);
            }
            if self.is_too_long(&line) || !line.trim_ascii().is_empty() {
                return Ok(Some(line));
            }
        }
    }

    fn is_too_long(&self, line: &[u8]) -> bool {
        line.strip_suffix(b"\n").unwrap_or(line).len() > self.bytes
    }

    pub fn check(&self, line: &[u8]) -> Result<(), Failure> {
        if self.is_too_long(line) {
            return Err(Failure::over_limit(self.bytes, "bytes"));
        }
        let (mut depth, mut values, mut in_string) = (0_usize, 0, false);
        let mut bytes = line.iter();
        while let Some(byte) = bytes.next() {
            match (in_string, byte) {
                (_, b'"') => in_string = !in_string,
                (true, b'\\') => _ = bytes.next(),
                (false, b'[' | b'{') if depth == MAX_DEPTH => {
                    return Err(Failure::over_limit(MAX_DEPTH, "levels of nesting"));
                }
                (false, b'[' | b'{') => (depth, values) = (depth + 1, values + 1),
                (false, b']' | b'}') => depth = depth.saturating_sub(1),
                (false, b',') => values += 1,
                _ => {}
            }
        }
        if values > self.values { Err(Failure::over_limit(self.values, "values")) } else { Ok(()) }
    }
}
