//! Serves a connection until it ends or, if the client asked for that, goes silent.

use std::io::{BufRead, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use super::connection;
use super::keepalive::{BEAT, Silence};
use super::server::Server;
use crate::{Error, ErrorCode, SessionBuilder, interrupt};

pub enum Order {
    /// Send a beat and check for silence this often.
    Watch(Duration),
    Leave,
}

/// Tells the watchdog, even of a panic.
struct LeaveOnDrop(Sender<Order>);

impl Drop for LeaveOnDrop {
    fn drop(&mut self) {
        let _ = self.0.send(Order::Leave);
    }
}

/// This thread neither reads nor writes, since either can block for ever on a link that has hung.
pub fn run(
    defaults: SessionBuilder,
    input: Box<dyn BufRead + Send>,
    output: Box<dyn Write + Send>,
) -> Result<(), Error> {
    let ((watchdog, orders), silence) = (mpsc::channel(), Silence::default());
    let server = Arc::new(Server::new(defaults, output, watchdog.clone()));
    let (served, input) = (server.clone(), Box::new(silence.broken_by(input)));
    let serving = thread::Builder::new().spawn(move || {
        let _leave = LeaveOnDrop(watchdog);
        connection::run(&served, input)
    });
    let serving = serving.map_err(Error::io("start a thread"))?;

    let mut interval = Duration::MAX;
    let (beat, beats) = mpsc::sync_channel(1);
    let mut unsent = Some((beats, server.outbox.clone()));
    let failure = loop {
        match orders.recv_timeout(interval) {
            Ok(Order::Leave) => {
                return serving.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            }
            Ok(Order::Watch(asked)) => interval = asked,
            Err(_) if silence.tick() => {
                let message = "the client has gone silent, so its commands were ended";
                break Error::new(ErrorCode::Closed, message);
            }
            Err(_) => {}
        }
        if let Some((beats, outbox)) = unsent.take()
            && let Err(error) =
                interrupt::spawn(move || beats.iter().for_each(|()| outbox.send(BEAT, true)))
        {
            break error;
        }
        let _ = beat.try_send(());
    };
    server.shut_down();
    Err(failure)
}
