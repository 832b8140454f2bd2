//! Carries a connection after an upgrade. A WebSocket server's frames aren't masked, so a secret
//! that it echoes is found like any other.

use std::io;

use super::Screened;
use crate::proxy::tunnel::{self, copy_and_close};
use crate::secret::Frames;
use crate::state::Connection;
use crate::stream::Stream;

pub async fn relay(
    conn: &Connection,
    mut client: Stream,
    mut server: Stream,
    screened: Screened,
) -> io::Result<()> {
    let target = screened.line.endpoint.clone();
    let mut redactor = screened.upgraded(conn)?;
    if redactor.is_empty() {
        return tunnel::relay(client, server, Some((&conn.shared, &target))).await;
    }
    redactor.follow(Frames::websocket());
    let up = copy_and_close(&mut client.reader, &mut server.writer);
    let down = async {
        while !server.reader.ahead().is_empty() || server.reader.fill().await? {
            client.writer.send(&redactor.pass(&server.reader.take(usize::MAX))).await?;
        }
        client.writer.send(&redactor.finish()).await?;
        client.writer.end().await;
        Ok(())
    };
    tokio::try_join!(up, down).map(drop)
}
