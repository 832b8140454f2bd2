//! One message a line, within limits.

use std::io::{self, BufRead, Read};

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use super::Failure;

pub const MAX_DEPTH: usize = 64;
/// With room for the largest file in base64.
pub const REQUESTS: Bounds = Bounds { bytes: 72 << 20, values: 200_000 };

/// How much of a refused line is searched for its `id`.
const HEAD_BYTES: usize = 4096;

pub struct Bounds {
    pub bytes: usize,
    /// A parsed value is far larger than its shortest text, so the size alone would not bound memory.
    pub values: usize,
}

/// A line that is no request, with the `id` that it starts with, or else null.
#[derive(Debug)]
pub struct Unreadable {
    pub id: Value,
    pub failure: Failure,
}

/// The next request, or `None` at the end.
pub fn read(input: &mut dyn BufRead) -> io::Result<Option<Result<Value, Unreadable>>> {
    let Some(line) = REQUESTS.next_line(input)? else { return Ok(None) };
    if REQUESTS.is_too_long(&line) {
        input.skip_until(b'\n')?;
    }
    let unparsed = |cause| Unreadable { id: Value::Null, failure: Failure::unparsed(cause) };
    Ok(Some(match check_request(&line) {
        Ok(()) => serde_json::from_slice(&line).map_err(unparsed),
        Err(failure) => Err(Unreadable { id: leading_id(&line), failure }),
    }))
}

/// A request that is too long is nearly always a write, whose own limit is the one that people know.
pub fn check_request(line: &[u8]) -> Result<(), Failure> {
    match REQUESTS.is_too_long(line) {
        true => Err(Failure::too_long(REQUESTS.bytes)),
        false => REQUESTS.check(line),
    }
}

/// The `id` near the start of a message that may be cut short, so that its sender can be told.
pub fn leading_id(line: &[u8]) -> Value {
    struct FindId<'a>(&'a mut Value);

    impl<'de> Visitor<'de> for FindId<'_> {
        type Value = ();

        fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            out.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
            while fields.next_key::<String>()?.is_some_and(|name| name != "id") {
                fields.next_value::<IgnoredAny>()?;
            }
            let id = fields.next_value()?;
            // A number that was cut short is another number.
            fields.next_key::<IgnoredAny>()?;
            *self.0 = id;
            Ok(())
        }
    }

    let (head, mut id) = (&line[..line.len().min(HEAD_BYTES)], Value::Null);
    // It fails where the search stops, if not before.
    let _ = serde_json::Deserializer::from_slice(head).deserialize_map(FindId(&mut id));
    if id.is_string() || id.is_number() { id } else { Value::Null }
}

/// Roughly what a parsed value takes, which can be many times its text.
pub fn memory_bytes(value: &Value) -> usize {
    /// An object's fields are in nodes of this size.
    const NODE_BYTES: usize = 640;
    let field = |(name, value): (&String, &Value)| name.len() + memory_bytes(value);
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(memory_bytes).sum(),
            Value::Object(fields) => NODE_BYTES + fields.iter().map(field).sum::<usize>(),
            _ => 0,
        }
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
            return Err(Failure::over_limit(self.bytes >> 20, "MiB"));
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
