//! Copies the messages of a call that sends on a socket, for the broker to send.

use std::mem::offset_of;
use std::os::fd::{AsRawFd, OwnedFd};

use libc::{SYS_sendmmsg, SYS_sendmsg, SYS_sendto, SYS_write, SYS_writev, cmsghdr, mmsghdr};
use rustix::io::{Errno, Result};

use super::{Answer, Caller};
use crate::linux::sys;

/// The kernel's limit on a message's buffers, and on a call's messages.
const MAX_COUNT: u64 = libc::UIO_MAXIOV as u64;
/// The kernel's usual `optmem_max`.
const MAX_CONTROL_BYTES: u64 = 128 << 10;
const MAX_ADDRESS_BYTES: u64 = size_of::<libc::sockaddr_storage>() as u64;
const CONTROL_HEADER: usize = size_of::<cmsghdr>();

/// A control message.
pub struct Control {
    pub level: i32,
    pub kind: i32,
    pub data: Vec<u8>,
}

#[derive(Default)]
pub struct Message {
    /// Empty if it names no peer.
    pub address: Vec<u8>,
    pub controls: Vec<Control>,
    pub flags: i32,
    /// The address and the length of each, in the caller's memory.
    buffers: Vec<[u64; 2]>,
}

fn words(caller: &Caller, address: u64, count: u64) -> Result<Vec<u64>> {
    let bytes = caller.bytes_at(address, count as usize * 8)?;
    Ok(bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect())
}

fn buffers(caller: &Caller, address: u64, count: u64) -> Result<Vec<[u64; 2]>> {
    if count > MAX_COUNT {
        return Err(Errno::MSGSIZE);
    }
    Ok(words(caller, address, count * 2)?.as_chunks().0.to_vec())
}

fn peer(caller: &Caller, address: u64, length: u64) -> Result<Vec<u8>> {
    let length = if address == 0 { 0 } else { u64::from(length as u32) };
    caller.bytes_at(address, length.min(MAX_ADDRESS_BYTES) as usize)
}

fn controls(mut bytes: &[u8]) -> Option<Vec<Control>> {
    let mut all = Vec::new();
    while bytes.len() >= CONTROL_HEADER {
        let length = usize::from_ne_bytes(*bytes.first_chunk()?);
        let int = |at: usize| bytes[at..].first_chunk().map(|&it| i32::from_ne_bytes(it));
        let data = bytes.get(CONTROL_HEADER..length)?.to_vec();
        all.push(Control { level: int(8)?, kind: int(12)?, data });
        bytes = bytes.get(length.next_multiple_of(8)..).unwrap_or_default();
    }
    Some(all)
}

impl Message {
    fn from_header(caller: &Caller, header: u64, flags: i32) -> Result<Self> {
        let [name, name_length, vectors, count, control, length] = words(caller, header, 6)?[..]
        else {
            return Err(Errno::FAULT);
        };
        if length > MAX_CONTROL_BYTES {
            return Err(Errno::NOBUFS);
        }
        Ok(Self {
            address: peer(caller, name, name_length)?,
            controls: controls(&caller.bytes_at(control, length as usize)?).ok_or(Errno::INVAL)?,
            flags,
            buffers: buffers(caller, vectors, count)?,
        })
    }

    /// The call's first message, which is the only one unless it is `sendmmsg`.
    pub fn first(caller: &Caller) -> Result<Self> {
        let [_, start, length, _, name, name_length] = caller.args;
        let plain = |buffers| Self { buffers, ..Self::default() };
        match caller.number {
            number if number == SYS_write => Ok(plain(vec![[start, length]])),
            number if number == SYS_writev => buffers(caller, start, length).map(plain),
            number if number == SYS_sendto => Ok(Self {
                address: peer(caller, name, name_length)?,
                flags: caller.int(3),
                ..plain(vec![[start, length]])
            }),
            number if number == SYS_sendmsg => Self::from_header(caller, start, caller.int(2)),
            _ => Self::from_header(caller, start, caller.int(3)),
        }
    }

    pub fn length(&self) -> usize {
        self.buffers.iter().fold(0, |sum, &[_, length]| sum.saturating_add(length as usize))
    }

    /// At most `most` bytes of its content, after the first `skipped`.
    pub fn part(&self, caller: &Caller, mut skipped: usize, most: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for &[address, length] in &self.buffers {
            let start = skipped.min(length as usize);
            let count = (length as usize - start).min(most - bytes.len());
            bytes.append(&mut caller.bytes_at(address.wrapping_add(start as u64), count)?);
            skipped -= start;
        }
        Ok(bytes)
    }

    /// All its content, which is one datagram of at most `most` bytes.
    pub fn whole(&self, caller: &Caller, most: usize) -> Result<Vec<u8>> {
        if self.length() > most { Err(Errno::MSGSIZE) } else { self.part(caller, 0, most) }
    }
}

/// Answers a call by `send`, which tells how many bytes of a message have gone.
pub fn send_each(
    caller: &Caller,
    mut send: impl FnMut(Message) -> Result<usize>,
) -> Result<Answer> {
    if caller.number != SYS_sendmmsg {
        return answer_first(caller, send(Message::first(caller)?)?);
    }
    let mut sent = 0;
    while sent < u64::from(caller.args[2] as u32).min(MAX_COUNT) {
        let header = caller.args[1].wrapping_add(sent * size_of::<mmsghdr>() as u64);
        let result = Message::from_header(caller, header, caller.int(3)).and_then(|message| {
            let (length, count) = (message.length(), send(message)?);
            note_count(caller, header, count).map(|()| count == length)
        });
        match result {
            Err(errno) if sent == 0 => return Err(errno),
            Ok(true) => sent += 1,
            _ => return Ok(Answer::Number(sent as i32 + i32::from(result.is_ok()))),
        }
    }
    Ok(Answer::Number(sent as i32))
}

/// The answer to a call of which only so many bytes of the first message have gone.
pub fn answer_first(caller: &Caller, count: usize) -> Result<Answer> {
    if caller.number != SYS_sendmmsg {
        return Ok(Answer::Number(count as i32));
    }
    note_count(caller, caller.args[1], count).map(|()| Answer::Number(1))
}

fn note_count(caller: &Caller, header: u64, count: usize) -> Result<()> {
    let field = header.wrapping_add(offset_of!(mmsghdr, msg_len) as u64);
    caller.put_at(field, &(count as u32).to_ne_bytes())
}

/// Sends one message, without waiting.
pub fn send(
    socket: &OwnedFd,
    (address, controls): (&[u8], &[Control]),
    data: &[u8],
    flags: i32,
) -> Result<usize> {
    let mut control = Vec::new();
    for Control { level, kind, data } in controls {
        let length = (CONTROL_HEADER + data.len()).to_ne_bytes();
        control.extend([&length[..], &level.to_ne_bytes(), &kind.to_ne_bytes(), data].concat());
        control.resize(control.len().next_multiple_of(8), 0);
    }
    let start = |bytes: &[u8]| match bytes {
        [] => std::ptr::null_mut(),
        _ => bytes.as_ptr().cast_mut().cast(),
    };
    let mut buffer = libc::iovec { iov_base: start(data), iov_len: data.len() };
    // SAFETY: all zeros is a valid value of this C struct.
    let mut header: libc::msghdr = unsafe { std::mem::zeroed() };
    (header.msg_name, header.msg_namelen) = (start(address), address.len() as _);
    (header.msg_iov, header.msg_iovlen) = (&mut buffer, 1);
    (header.msg_control, header.msg_controllen) = (start(&control), control.len() as _);
    let flags = flags | libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
    // SAFETY: each pointer is that of a slice of its length, which the kernel only reads.
    unsafe { sys::transfer(SYS_sendmsg, socket.as_raw_fd(), &mut header, flags) }
}
