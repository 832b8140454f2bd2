//! Real clients against servers of the tests' own. `api.test` and `other.test` both name them.

mod agents;
mod asking;
mod clients;
mod grants;
mod observed;
#[cfg(target_os = "linux")]
mod presets;
mod publish;
mod requests;
mod secrets;
mod sessions;
mod trust;

use serde_json::Value;

use crate::fixture::{Background, Done, Project};

const SET_UP: &str = r#"
    cd "$OUTSIDE"; mkdir www; echo hello > www/hello; touch requests
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
        -subj /CN=test -addext subjectAltName=DNS:api.test,DNS:other.test,DNS:localhost 2>/dev/null
    git clone -q --bare "$WS" www/private.git; git -C www/private.git update-server-info"#;

const CA_VARIABLES: [&str; 4] =
    ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"];

/// A project on a host that has a web server.
struct Site {
    _server: Background,
    project: Project,
    ports: Vec<String>,
}

impl Site {
    /// The host's `variables` name the server's certificate.
    fn trusting(variables: &[&str]) -> Self {
        Self::serving(variables, "python3", include_str!("server.py"))
    }

    fn new() -> Self {
        Self::trusting(&CA_VARIABLES)
    }

    /// It speaks HTTP/2 too, and at `$H2C` without TLS.
    fn answering_any_request() -> Self {
        Self::serving(&CA_VARIABLES, "node", include_str!("any_request.js"))
    }

    fn serving(variables: &[&str], interpreter: &str, source: &str) -> Self {
        let trust = |project: Project, name: &&str| project.env(name, "$OUTSIDE/cert.pem");
        let project = variables.iter().fold(Project::new(), trust);
        project.write("$OUTSIDE/server", source);
        let server = project.start_on_host(&format!("{SET_UP}\nexec {interpreter} server"));
        let ports = project.read("$OUTSIDE/ports").split(' ').map(String::from).collect();
        Self { _server: server, project, ports }
    }

    fn env(self, name: &str, value: &str) -> Self {
        let value = self.fill(value);
        Self { project: self.project.env(name, &value), ..self }
    }

    /// Replaces `$HTTP`, `$TLS` and `$H2C` with the server's ports.
    fn fill(&self, text: &str) -> String {
        let ports = ["$HTTP", "$TLS", "$H2C"].into_iter().zip(&self.ports);
        ports.fold(text.into(), |text, (name, port)| text.replace(name, port))
    }

    /// Single quotes hold a word together.
    fn with_flags<T>(&self, flags: &str, call: impl FnOnce(&[&str]) -> T) -> T {
        let flags =
            format!("--add-host api.test=127.0.0.1 --add-host other.test=127.0.0.1 {flags}");
        let flags = self.fill(&flags);
        let parts = flags.split('\'').enumerate().flat_map(|(at, part)| match at % 2 {
            0 => part.split_whitespace().collect(),
            _ => vec![part],
        });
        call(&Vec::from_iter(parts))
    }

    fn run(&self, flags: &str, script: &str) -> Done {
        self.with_flags(flags, |flags| self.project.run(flags, &self.fill(script)))
    }

    fn report(&self, flags: &str, script: &str) -> Value {
        self.with_flags(flags, |flags| self.project.report(flags, &self.fill(script)))
    }

    fn requests(&self) -> String {
        self.project.read("$OUTSIDE/requests")
    }
}

/// The grant of a report's first denial.
#[track_caller]
fn grant(report: &Value) -> String {
    let words = report["denials"][0]["grant"].as_array().unwrap_or_else(|| panic!("{report:#}"));
    words.iter().map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

/// A port that was free a moment ago.
fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
