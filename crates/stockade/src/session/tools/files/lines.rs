//! Reads a text file by lines, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{MAX_TEXT_BYTES, failed, path_argument};
use crate::patch::BYTE_ORDER_MARK;
use crate::{CutLine, Error, Lines, ReadLines, Session};

const DEFAULT_LINES: u64 = 2000;
/// The lines of a longer rest are not counted.
const MAX_COUNTED_BYTES: u64 = 64 << 20;
const BUFFER_BYTES: usize = 64 << 10;

impl Session {
    /// Reads lines of a text file of any size. It is UTF-8, or UTF-16 with a byte order mark.
    pub fn read_lines(&self, wanted: &ReadLines) -> Result<Lines, Error> {
        self.audited("fs.read_lines", path_argument(&wanted.path), || {
            let file = self.open_file(&wanted.path)?;
            let size = file.size;
            // A file that a command keeps adding to would have no end.
            let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(file.take(size));
            let reader = LineReader {
                text: BufReader::with_capacity(BUFFER_BYTES, text),
                position: 0,
                is_unended: false,
            };
            reader.page(wanted, size).map_err(failed("read", &wanted.path))
        })
    }
}

struct LineReader<R> {
    text: R,
    position: u64,
    /// Whether the last line that was passed had no end.
    is_unended: bool,
}

impl<R: BufRead> LineReader<R> {
    fn page(mut self, wanted: &ReadLines, size: u64) -> io::Result<Lines> {
        if self.text.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
            self.consume(BYTE_ORDER_MARK.len());
        }
        let mut room = wanted.max_bytes.unwrap_or(u64::MAX).min(MAX_TEXT_BYTES) as usize;
        let longest = wanted.max_line_bytes.unwrap_or(u64::MAX).min(room as u64) as usize;
        let (mut page, mut kept, mut seen) = (Lines { size, ..Lines::default() }, Vec::new(), 0);
        while seen < wanted.offset && self.next(0, &mut kept)?.is_some() {
            seen += 1;
        }
        let first = seen;
        while seen - first < wanted.limit.unwrap_or(DEFAULT_LINES) {
            let start = self.position;
            let Some(is_cut) = self.next(longest, &mut kept)? else { break };
            seen += 1;
            if kept.len() >= room && !page.lines.is_empty() {
                break;
            }
            if is_cut {
                drop_partial_character(&mut kept);
                page.cut.push(CutLine { line: seen, rest_offset: start + kept.len() as u64 });
            }
            page.lacks_final_newline = self.is_unended;
            room = room.saturating_sub(kept.len() + 1);
            page.lines.push(String::from_utf8_lossy(&kept).into());
        }
        let end = first + page.lines.len() as u64;
        let is_counted = size.saturating_sub(self.position) <= MAX_COUNTED_BYTES;
        page.total_lines = is_counted.then(|| self.count_rest()).transpose()?.map(|it| seen + it);
        page.next_offset = page.total_lines.is_none_or(|total| end < total).then_some(end);
        Ok(page)
    }

    /// Passes a line, keeps at most `longest` bytes of it, and tells whether it had more.
    fn next(&mut self, longest: usize, kept: &mut Vec<u8>) -> io::Result<Option<bool>> {
        kept.clear();
        let (start, mut length, mut last) = (self.position, 0, None);
        loop {
            let buffer = self.text.fill_buf()?;
            let end = memchr::memchr2(b'\n', 0, buffer);
            let piece = &buffer[..end.unwrap_or(buffer.len())];
            if buffer.get(piece.len()) == Some(&0) {
                let cause = "it is not text, since it has a NUL byte; read it as bytes, in base64";
                return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
            }
            kept.extend_from_slice(&piece[..piece.len().min(longest - kept.len())]);
            (length, last) = (length + piece.len(), piece.last().copied().or(last));
            let (passed, is_over) = (piece.len(), buffer.is_empty());
            self.consume(passed + usize::from(end.is_some()));
            if end.is_some() || is_over {
                length -= usize::from(last == Some(b'\r'));
                kept.truncate(length);
                self.is_unended = is_over;
                return Ok((self.position > start).then_some(length > kept.len()));
            }
        }
    }

    fn count_rest(&mut self) -> io::Result<u64> {
        let (mut count, mut is_open) = (0, false);
        while let buffer @ [.., last] = self.text.fill_buf()? {
            (count, is_open) = (count + memchr::memchr_iter(b'\n', buffer).count(), *last != b'\n');
            let passed = buffer.len();
            self.consume(passed);
        }
        Ok(count as u64 + u64::from(is_open))
    }

    fn consume(&mut self, bytes: usize) {
        self.text.consume(bytes);
        self.position += bytes as u64;
    }
}

fn drop_partial_character(text: &mut Vec<u8>) {
    let partial = text.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    text.truncate(text.len() - partial);
}
