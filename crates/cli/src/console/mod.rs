//! `stockade ui`: the web console's server. The page is in `console/page`.

mod api;
mod assets;
mod auth;
mod http;
mod key;
mod pages;
mod preview;

use std::io::{self, IsTerminal};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use stockade::front_end::ControlClient;
use stockade::{Error, ErrorCode, Sandbox};

use self::auth::{Auth, Verdict};
use self::http::{Head, Response};
use self::pages::OpenPages;
use crate::arguments::Ui;
use crate::print;

/// Each has a thread. A browser makes six.
const MAX_CONNECTIONS: usize = 256;

struct Console {
    control: ControlClient,
    auth: Auth,
    pages: OpenPages,
}

pub fn serve(arguments: Ui, json: bool) -> Result<u8, Error> {
    let control = ControlClient::open(&Sandbox::new())?;
    let folder = control.state_folder().join("console");
    let key = key::load(&folder).map_err(failed(format!("keep a key in {folder:?}")))?;
    let (listener, port) = listen(arguments.port, &folder.join("port"))?;
    let auth = Auth::new(key, port).map_err(failed("make a token".into()))?;
    print::result(json, &serde_json::json!({ "url": auth.url() }), || print::line(&auth.url()));
    if io::stderr().is_terminal() {
        print::note("whoever has this URL can approve commands; Ctrl-C ends the console");
    }
    let console = Arc::new(Console { control, auth, pages: OpenPages::default() });
    loop {
        match listener.accept() {
            Ok((stream, _)) if Arc::strong_count(&console) <= MAX_CONNECTIONS => {
                let console = console.clone();
                drop(std::thread::Builder::new().spawn(move || console.answer(&stream)));
            }
            // Threads or descriptors have run out, for now.
            _ => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}

fn failed(step: String) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::new(ErrorCode::Io, format!("cannot {step}: {cause}"))
}

/// The port is remembered, so that an open page finds the next console.
fn listen(asked: Option<u16>, memory: &Path) -> Result<(TcpListener, u16), Error> {
    let bind = |port: u16| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.local_addr().map(|address| (listener, address.port()))
    };
    let (listener, port) = match asked {
        Some(port) => bind(port).map_err(|cause| {
            let message =
                format!("cannot listen on port {port}: {cause}; give another --port, or none");
            Error::new(ErrorCode::Io, message)
        })?,
        None => {
            let last = std::fs::read_to_string(memory).ok().and_then(|text| text.parse().ok());
            let bound = bind(last.unwrap_or(0)).or_else(|_| bind(0));
            bound.map_err(failed("listen on 127.0.0.1".into()))?
        }
    };
    let _ = std::fs::write(memory, port.to_string());
    Ok((listener, port))
}

impl Console {
    fn answer(&self, stream: &TcpStream) -> io::Result<()> {
        let response = match Head::read(stream) {
            Ok(head) => self.respond(&head, stream),
            Err(cause) => Response::text(400, &format!("The request is malformed: {cause}.")),
        };
        response.send(stream)
    }

    fn respond(&self, head: &Head, stream: &TcpStream) -> Response {
        let path = match self.auth.judge(head) {
            Verdict::Admitted(path) => path,
            Verdict::Answered(response) => return response,
        };
        match (head.method.as_str(), path.strip_prefix("api/")) {
            ("POST", Some(name)) => {
                let body = head.body(stream).and_then(|body| Ok(serde_json::from_slice(&body)?));
                let body = body.map_err(|cause| Error::new(ErrorCode::InvalidInput, cause));
                body.and_then(|body| api::call(self, name, api::Params(body)))
                    .unwrap_or_else(Into::into)
            }
            ("GET", None) => {
                assets::find(path).unwrap_or_else(|| Response::text(404, "There is no such page."))
            }
            _ => Response::text(405, "Pages take GET, and calls take POST."),
        }
    }
}
