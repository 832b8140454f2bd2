//! Finds where a server's messages end. It may say no more until it has an answer to one, so
//! nothing of a whole message can be held back.

pub struct Frames {
    read_header: fn(&[u8]) -> Header,
    header: Vec<u8>,
    payload_left: u64,
    /// The server sent what is no frame, so nothing says that more will come.
    lost: bool,
}

enum Header {
    Incomplete,
    Length(u64),
    Invalid,
}

impl Frames {
    /// RFC 6455, section 5.2.
    pub fn websocket() -> Self {
        const RESERVED_BITS: u8 = 0x70;
        const MASKED: u8 = 0x80;
        Self::new(|header| match *header {
            [first, second] if first & RESERVED_BITS != 0 || second & MASKED != 0 => {
                Header::Invalid
            }
            [_, length @ ..126] => Header::Length(length.into()),
            [_, 126, high, low] => Header::Length(u16::from_be_bytes([high, low]).into()),
            [_, 127, a, b, c, d, e, f, g, h] => {
                Header::Length(u64::from_be_bytes([a, b, c, d, e, f, g, h]))
            }
            _ => Header::Incomplete,
        })
    }

    /// A byte of flags, and a length.
    pub fn grpc() -> Self {
        Self::new(|header| match *header {
            [_, a, b, c, d] => Header::Length(u32::from_be_bytes([a, b, c, d]).into()),
            _ => Header::Incomplete,
        })
    }

    fn new(read_header: fn(&[u8]) -> Header) -> Self {
        Self { read_header, header: Vec::new(), payload_left: 0, lost: false }
    }

    /// Whether the stream is in the middle of a frame after `bytes`.
    pub(super) fn is_open_after(&mut self, mut bytes: &[u8]) -> bool {
        while !self.lost {
            let skipped = self.payload_left.min(bytes.len() as u64);
            self.payload_left -= skipped;
            bytes = &bytes[skipped as usize..];
            let Some(&byte) = bytes.split_off_first() else {
                return self.payload_left > 0 || !self.header.is_empty();
            };
            self.header.push(byte);
            match (self.read_header)(&self.header) {
                Header::Incomplete => continue,
                Header::Length(length) => self.payload_left = length,
                Header::Invalid => self.lost = true,
            }
            self.header.clear();
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn ends_with_its_last_byte(frames: &mut Frames, header: &[u8], length: usize) {
        let frame = [header, &vec![b'a'; length]].concat();
        let end = frame.iter().position(|&byte| !frames.is_open_after(&[byte]));
        assert_eq!(end, Some(frame.len() - 1));
        assert!(!frames.is_open_after(&frame.repeat(2)));
    }

    #[test]
    fn a_frame_of_each_size_ends_with_its_last_byte() {
        let mut frames = Frames::websocket();
        let long = [0x82, 127, 0, 0, 0, 0, 0, 1, 0, 0];
        for (header, length) in
            [(&[0x89, 0][..], 0), (&[0x81, 5], 5), (&[1, 126, 1, 0], 256), (&long, 1 << 16)]
        {
            ends_with_its_last_byte(&mut frames, header, length);
        }
        assert!(!frames.is_open_after(b"no frame"));
        ends_with_its_last_byte(&mut Frames::grpc(), &[0; 5], 0);
        ends_with_its_last_byte(&mut Frames::grpc(), &[0, 0, 0, 1, 2], 258);
    }
}
