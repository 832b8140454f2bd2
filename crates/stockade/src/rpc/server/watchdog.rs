//! Serves a connection until it ends or, if the client asked for that, goes silent.

use std::io::BufRead;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use super::connection;
use super::handlers::Server;
use super::outbox::Outbox;
use crate::rpc::protocol::keepalive::{HEARTBEAT, Silence};
use crate::threads::interrupt;
use crate::{Error, ErrorCode, SessionBuilder};

pub enum WatchdogMessage {
    /// Send a heartbeat and check for silence this often.
    Watch(Duration),
    Exit,
}

/// Tells the watchdog, even of a panic.
struct ExitOnDrop(Sender<WatchdogMessage>);

impl Drop for ExitOnDrop {
    fn drop(&mut self) {
        let _ = self.0.send(WatchdogMessage::Exit);
    }
}

/// This thread neither reads nor writes, since either can block for ever on a link that has hung.
pub fn run(
    defaults: SessionBuilder,
    input: Box<dyn BufRead + Send>,
    outbox: Outbox,
) -> Result<(), Error> {
    let ((watchdog, messages), silence) = (mpsc::channel(), Silence::default());
    let server = Arc::new(Server::new(defaults, outbox, watchdog.clone()));
    let (served, input) = (server.clone(), Box::new(silence.broken_by(input)));
    let serving = thread::Builder::new().spawn(move || {
        let _exit = ExitOnDrop(watchdog);
        connection::run(&served, input)
    });
    let serving = serving.map_err(Error::io("start a thread"))?;

    let mut interval = Duration::MAX;
    let (heartbeat, heartbeats) = mpsc::sync_channel(1);
    let mut unsent = Some((heartbeats, server.outbox.clone()));
    let failure = loop {
        match messages.recv_timeout(interval) {
            Ok(WatchdogMessage::Exit) => {
                return serving.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            }
            Ok(WatchdogMessage::Watch(asked)) => interval = asked,
            Err(_) if silence.tick() => {
                let message = "the client has gone silent, so its commands were ended";
                break Error::new(ErrorCode::Closed, message);
            }
            Err(_) => {}
        }
        if let Some((heartbeats, outbox)) = unsent.take()
            && let Err(error) = interrupt::spawn(move || {
                heartbeats.iter().for_each(|()| outbox.send(HEARTBEAT, true))
            })
        {
            break error;
        }
        let _ = heartbeat.try_send(());
    };
    server.shut_down();
    Err(failure)
}
