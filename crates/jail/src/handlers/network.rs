//! Hears of a command's use of the network before the kernel does.

use std::net::SocketAddr;

/// It confines nothing: the command's network does. It is called on the broker's threads, which may
/// be confined themselves.
pub trait NetworkObserver: Send + Sync {
    /// The command is about to look at its network, or to send a datagram.
    fn prepare(&self);

    /// Whether a TCP connection can go on with no need to [`decide`](Self::decide). It is quick.
    fn lets_pass(&self, destination: SocketAddr) -> bool;

    /// Whether it may go on. This can wait for a person, for as long as the call `is_waiting`.
    fn decide(&self, destination: SocketAddr, is_waiting: &dyn Fn() -> bool) -> bool;

    /// The command is about to listen on a TCP port, which it has chosen or left to the kernel.
    fn serves(&self, port: u16, is_chosen: bool);
}
