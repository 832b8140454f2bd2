//! The table of methods. Dispatch and the schema are both made from it.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::handlers::Server;
use super::outbox;
use crate::Error;
use crate::rpc::protocol::params;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Concurrency {
    /// It never waits, and takes effect before the next request is read.
    InOrder,
    /// It starts at once, even while the client isn't reading, since it ends something.
    Urgent,
    /// It starts in its turn, and runs alongside later requests.
    Concurrent,
    /// The same, after earlier requests of this kind to the same job.
    PerJob,
}

type Describe = fn(&mut SchemaGenerator, &mut SchemaGenerator) -> (Schema, Schema);

pub struct Method {
    pub name: &'static str,
    pub concurrency: Concurrency,
    /// Takes the parameters and the id, and gives the response's line.
    pub handle: fn(&Server, Value, &Value) -> Vec<u8>,
    /// The schemas of its parameters and of its result, each from its own generator.
    pub describe: Describe,
}

type Handler<P, R> = fn(&Server, P) -> Result<R, Error>;

fn handle<P: DeserializeOwned, R: Serialize>(
    (name, handler): (&str, Handler<P, R>),
    server: &Server,
    mut params: Value,
    id: &Value,
) -> Vec<u8> {
    let windows = server.outbox.windows.as_ref();
    let outcome = windows
        .map_or(Ok(()), |windows| windows.translate_params(&mut params))
        .and_then(|()| handler(server, params::parse(params)?));
    server.outbox.for_peer(name, outbox::response(id, outcome.map_err(Into::into)))
}

fn describe<P: JsonSchema, R: JsonSchema>(
    _: Handler<P, R>,
    read: &mut SchemaGenerator,
    written: &mut SchemaGenerator,
) -> (Schema, Schema) {
    (read.subschema_for::<P>(), written.subschema_for::<R>())
}

macro_rules! methods {
    ($($name:literal => $handler:ident, $concurrency:ident;)*) => {
        pub const METHODS: &[Method] = &[$(Method {
            name: $name,
            concurrency: Concurrency::$concurrency,
            handle: |server, params, id| handle(($name, Server::$handler), server, params, id),
            describe: |read, written| describe(Server::$handler, read, written),
        },)*];
    };
}

methods! {
    "hello" => hello, Concurrent;
    "keepalive" => keepalive, InOrder;
    "session.open" => open, Concurrent;
    "session.status" => status, InOrder;
    "session.set_approval" => set_approval, InOrder;
    "session.permissions" => permissions, InOrder;
    "session.grant" => grant, Concurrent;
    "session.close" => close, Concurrent;
    "grants.remember" => remember, Concurrent;
    "grants.forget" => forget, Concurrent;
    "grants.list" => remembered, Concurrent;
    "exec" => exec, Concurrent;
    "cancel" => cancel, InOrder;
    "job.poll" => poll, Concurrent;
    "job.write" => write_to_job, PerJob;
    "job.resize" => resize, InOrder;
    "job.signal" => signal, InOrder;
    "job.stop" => stop, Urgent;
    "fs.read" => read, Concurrent;
    "fs.write" => write, Concurrent;
    "fs.edit" => edit, Concurrent;
    "fs.list" => list, Concurrent;
    "fs.which" => which, Concurrent;
    "fs.read_lines" => read_lines, Concurrent;
    "fs.stat" => stat, Concurrent;
    "fs.search" => search, Concurrent;
    "fs.glob" => glob, Concurrent;
    "fs.mkdir" => mkdir, Concurrent;
    "fs.move" => move_path, Concurrent;
    "fs.remove" => remove, Concurrent;
    "fs.patch" => patch, Concurrent;
    "fs.upload" => upload, Concurrent;
    "fs.download" => download, Concurrent;
    "transfer.write" => write_transfer, Concurrent;
    "transfer.read" => read_transfer, Concurrent;
    "transfer.close" => close_transfer, Concurrent;
    "git" => git, Concurrent;
    "git.switch" => switch, Concurrent;
    "log" => log, Concurrent;
    "show" => show, Concurrent;
    "diff" => diff, Concurrent;
    "checkpoint" => checkpoint, Concurrent;
    "checkpoints" => checkpoints, Concurrent;
    "undo" => undo, Concurrent;
    "fork.create" => create_fork, Concurrent;
    "fork.list" => forks, Concurrent;
    "fork.diff" => diff_fork, Concurrent;
    "fork.apply" => apply_fork, Concurrent;
    "fork.drop" => drop_fork, Concurrent;
    "tools.list" => tools, Concurrent;
    "tools.call" => call_tool, Concurrent;
    "audit" => audit, Concurrent;
    "authorize" => authorize, Concurrent;
    "approval.respond" => respond, InOrder;
}

pub fn find(name: &str) -> Option<&'static Method> {
    METHODS.iter().find(|method| method.name == name)
}
