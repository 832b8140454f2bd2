//! One message a line, within limits.

use std::io::{self, BufRead, Read};

use serde_json::Value;

use super::Failure;

/// Room for the largest file in base64.
pub const MAX_BYTES: usize = 72 << 20;
pub const MAX_DEPTH: usize = 64;
/// A parsed value is far larger than its shortest text, so the size alone would not bound memory.
pub const MAX_VALUES: usize = 200_000;

/// The next line that isn't blank, or `None` at the end.
pub fn read(input: &mut dyn BufRead) -> io::Result<Option<Result<Value, Failure>>> {
    loop {
        let mut line = Vec::new();
        if input.take(MAX_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        if line.len() > MAX_BYTES && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            return Ok(Some(Err(Failure::over_limit(MAX_BYTES, "bytes"))));
        }
        if !line.trim_ascii().is_empty() {
            let parse = |()| serde_json::from_slice(&line).map_err(Failure::unparsed);
            return Ok(Some(check_shape(&line).and_then(parse)));
        }
    }
}

fn check_shape(line: &[u8]) -> Result<(), Failure> {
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
    if values > MAX_VALUES { Err(Failure::over_limit(MAX_VALUES, "values")) } else { Ok(()) }
}
