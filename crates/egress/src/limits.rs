//! Every limit on what a client can make the proxy hold or wait for.

use std::time::Duration;

/// Connections served at once. One more is closed at once.
pub const CONNECTIONS: usize = 2048;
/// The bytes of an HTTP head, of trailers, or of a TLS ClientHello.
pub const HEAD_BYTES: usize = 64 * 1024;
/// The fields of an HTTP head.
pub const HEADERS: usize = 128;
/// How long a client may take over a request's head or a handshake.
pub const HEAD_TIME: Duration = Duration::from_secs(60);
/// How long a connection may carry nothing. Database pools and ssh sessions sit idle for long.
pub const IDLE_TIME: Duration = Duration::from_secs(60 * 60);
/// How long a server may take to accept.
pub const CONNECT_TIME: Duration = Duration::from_secs(30);
/// How long, at the end, what the command last sent may take to leave.
pub const DRAIN_TIME: Duration = Duration::from_millis(500);
/// Name look-ups under way at once. One more is told to try again.
pub const LOOK_UPS: usize = 256;
/// Refusals that wait to see what the command does next.
pub const TENTATIVE_DENIALS: usize = 256;
/// Names that get a fake IP, and hosts that are counted apart.
pub const NAMES: usize = 16 * 1024;
/// Streams open at once on a connection of HTTP/2.
pub const STREAMS: u32 = 256;
/// What a server may send on such a connection before its client has read it.
pub const HTTP_2_WINDOW: u32 = 16 << 20;
/// How long the head of an error waits for its body, when it answers an upload over HTTP/2.
pub const ERROR_BODY_TIME: Duration = Duration::from_secs(5);
/// Different requests that are listed for one host: so many that read, and as many others.
pub const LISTED_REQUESTS: usize = 100;
/// The characters of a listed path.
pub const LISTED_PATH: usize = 512;
