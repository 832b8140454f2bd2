//! Carries a WebSocket whose server may echo a secret. A server's frames aren't masked, so a secret
//! in them is found like any other.

use std::io;

use crate::proxy::tunnel::copy_and_close;
use crate::secret::Redactor;
use crate::stream::Stream;

const RESERVED_BITS: u8 = 0x70;
const MASKED: u8 = 0x80;

pub async fn relay(
    mut client: Stream,
    mut server: Stream,
    mut redactor: Redactor,
) -> io::Result<()> {
    let up = copy_and_close(&mut client.reader, &mut server.writer);
    let down = async {
        let mut frames = Frames::default();
        while !server.reader.ahead().is_empty() || server.reader.fill().await? {
            let piece = server.reader.take(usize::MAX);
            let mut redacted = redactor.pass(&piece);
            // The server may say no more until it has an answer to this frame.
            if !frames.is_open_after(&piece) {
                redacted.extend(redactor.finish());
            }
            client.writer.send(&redacted).await?;
        }
        client.writer.send(&redactor.finish()).await?;
        client.writer.end().await;
        Ok(())
    };
    tokio::try_join!(up, down).map(drop)
}

/// Follows a server's frames (RFC 6455, section 5.2).
#[derive(Default)]
struct Frames {
    header: Vec<u8>,
    payload_left: u64,
    /// The server sent what is no frame, so nothing says that more will come.
    lost: bool,
}

impl Frames {
    /// Whether the stream is in the middle of a frame after `bytes`.
    fn is_open_after(&mut self, mut bytes: &[u8]) -> bool {
        while !self.lost {
            let skipped = self.payload_left.min(bytes.len() as u64);
            self.payload_left -= skipped;
            bytes = &bytes[skipped as usize..];
            let Some(&byte) = bytes.split_off_first() else {
                return self.payload_left > 0 || !self.header.is_empty();
            };
            self.header.push(byte);
            self.payload_left = match self.header[..] {
                [first, second] if first & RESERVED_BITS != 0 || second & MASKED != 0 => {
                    self.lost = true;
                    0
                }
                [_, length @ ..126] => length.into(),
                [_, 126, high, low] => u16::from_be_bytes([high, low]).into(),
                [_, 127, a, b, c, d, e, f, g, h] => u64::from_be_bytes([a, b, c, d, e, f, g, h]),
                _ => continue,
            };
            self.header.clear();
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_of_each_size_ends_with_its_last_byte() {
        let mut frames = Frames::default();
        let long = [0x82, 127, 0, 0, 0, 0, 0, 1, 0, 0];
        for (header, length) in
            [(&[0x89, 0][..], 0), (&[0x81, 5], 5), (&[1, 126, 1, 0], 256), (&long, 1 << 16)]
        {
            let frame = [header, &vec![b'a'; length]].concat();
            let end = frame.iter().position(|&byte| !frames.is_open_after(&[byte]));
            assert_eq!(end, Some(frame.len() - 1));
            assert!(!frames.is_open_after(&frame.repeat(2)));
        }
        assert!(!frames.is_open_after(b"no frame"));
    }
}
