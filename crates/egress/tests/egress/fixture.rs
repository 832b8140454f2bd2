//! A network namespace served by an egress.

use std::io::{IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;
use socket2::{Domain, Socket, Type};
use stockade_egress::{Asker, Callbacks, Egress, EgressSettings, NetworkPlan, SocketRole};
use stockade_policy::CA_FILE_VARIABLES;
use stockade_policy::network::Network;
use stockade_policy::{Denial, Source};
use tempfile::TempDir;

use crate::servers::NameServer;

/// `api.test` and `other.test` are both on loopback.
pub fn rules(arguments: &str) -> Network {
    let mut rules = Network::default();
    let all = format!("--add-host api.test=127.0.0.1 --add-host other.test=127.0.0.1 {arguments}");
    for pair in all.split_whitespace().collect::<Vec<_>>().chunks(2) {
        match pair[0] {
            "--allow-host" => rules.allow(&pair[1].parse().unwrap(), &[], &Source::Flag),
            "--deny-host" => rules.deny(&pair[1].parse().unwrap(), &[], &Source::Flag),
            "--add-host" => rules.add_host(pair[1].parse().unwrap()),
            "--secret" => rules.add_secret(pair[1].parse().unwrap(), &Source::Flag),
            "--allow-port" => rules.allow_port(pair[1].parse().unwrap()),
            "--publish" => rules.publish(pair[1].parse().unwrap(), &Source::Flag),
            other => panic!("{other}"),
        }
    }
    rules
}

pub struct Builder {
    rules: Network,
    settings: EgressSettings,
    redirecting: bool,
    asker: Option<Box<dyn Asker>>,
}

pub struct Sandbox {
    pub egress: Egress,
    pub names: NameServer,
    variables: Vec<(String, String)>,
    denials: Arc<Mutex<Vec<Denial>>>,
    control: Arc<Mutex<Socket>>,
    holder: Holder,
    folder: TempDir,
}

struct Holder(Child);

pub fn sandbox(arguments: &str) -> Builder {
    let settings = EgressSettings { expects_hosts: true, ..EgressSettings::default() };
    Builder { rules: rules(arguments), settings, redirecting: true, asker: None }
}

impl Builder {
    pub fn variable(mut self, name: &str, value: impl ToString) -> Self {
        self.settings.variables.insert(name.into(), value.to_string());
        self
    }

    pub fn without_nftables(self) -> Self {
        Self { redirecting: false, ..self }
    }

    pub fn asker(self, asker: impl Asker + 'static) -> Self {
        Self { asker: Some(Box::new(asker)), ..self }
    }

    pub fn start(mut self) -> Sandbox {
        let (folder, names) = (TempDir::new().unwrap(), NameServer::start());
        self.settings.name_servers = Some(vec![names.address]);
        let named = self.settings.variables.get("SSL_CERT_FILE");
        let root = named.and_then(|path| Some(CertificateDer::from_pem_file(path).ok()?.to_vec()));
        self.settings.roots = Some(Arc::new(move || Vec::from_iter(root.clone())));
        let roots = named.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
        let plan = NetworkPlan::new(self.rules, &self.settings).unwrap();
        let bundle = folder.path().join("bundle.pem");
        std::fs::write(&bundle, roots + plan.trust_store().authority_certificate().unwrap())
            .unwrap();
        let files = plan.files().into_iter().map(|(path, text)| {
            let copy = folder.path().join(path.file_name().unwrap());
            std::fs::write(&copy, text).unwrap();
            (copy, path)
        });
        // The holder's own refusal would not be seen.
        let tried = Command::new("unshare").args(["-Urnm", "true"]).output().unwrap();
        assert!(tried.status.success(), "{tried:?}");
        let (control, theirs) = Socket::pair(Domain::UNIX, Type::SEQPACKET, None).unwrap();
        let holder = Command::new("unshare")
            .args(["-Urnm", "/usr/bin/python3", "-c", include_str!("inside.py")])
            .stdin(OwnedFd::from(theirs))
            .spawn()
            .map(Holder)
            .unwrap();
        control.send(json!(files.collect::<Vec<_>>()).to_string().as_bytes()).unwrap();
        let control = Arc::new(Mutex::new(control));
        let make_all =
            |shapes: &[_]| shapes.iter().map(|&shape| Ok(make(&control, shape))).collect();
        let mut sockets = plan.layout().apply(make_all).unwrap();
        sockets.retain(|(role, _)| self.redirecting || *role != SocketRole::Netfilter);
        let denials = Arc::new(Mutex::new(Vec::new()));
        let (seen, maker) = (denials.clone(), control.clone());
        let callbacks = Callbacks {
            denied: Box::new(move |denial| seen.lock().unwrap().push(denial)),
            socket_inside: Box::new(move |shape| Ok(make(&maker, shape))),
            asker: self.asker,
            ..Callbacks::default()
        };
        let mut variables = plan.variables();
        variables.extend(
            CA_FILE_VARIABLES.iter().map(|&name| (name.into(), bundle.display().to_string())),
        );
        let egress = plan.start(sockets, callbacks).unwrap();
        Sandbox { egress, names, variables, denials, control, holder, folder }
    }
}

fn make(control: &Mutex<Socket>, shape: [i32; 3]) -> OwnedFd {
    let control = control.lock().unwrap();
    control.send(json!(shape).to_string().as_bytes()).unwrap();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC;
    recvmsg(&*control, &mut [IoSliceMut::new(&mut [0])], &mut rights, flags).unwrap();
    let Some(RecvAncillaryMessage::ScmRights(mut sockets)) = rights.drain().next() else {
        panic!("no socket for {shape:?}");
    };
    sockets.next().unwrap()
}

impl Sandbox {
    /// What a script prints inside, errors included.
    pub fn run(&self, script: &str) -> String {
        let output = Command::new("nsenter")
            .args([
                "-U",
                "-n",
                "-m",
                "--preserve-credentials",
                "-t",
                &self.holder.0.id().to_string(),
            ])
            .args(["bash", "-c", &format!("exec 2>&1; cd; {script}")])
            .env_clear()
            .envs([("PATH", "/usr/bin:/bin:/usr/local/bin".as_ref()), ("HOME", self.folder.path())])
            .envs(self.variables.clone())
            .output()
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// An unbound socket inside.
    pub fn socket(&self) -> Socket {
        make(&self.control, [Domain::IPV4.into(), Type::STREAM.into(), 0]).into()
    }

    /// A connection to the proxy, on which `bytes` have been sent.
    pub fn say(&self, bytes: impl AsRef<[u8]>) -> TcpStream {
        let proxy = &self.variables.iter().find(|variable| variable.0 == "http_proxy").unwrap().1;
        let socket = self.socket();
        socket.connect(&proxy[7..].parse::<SocketAddr>().unwrap().into()).unwrap();
        socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        let mut stream = TcpStream::from(socket);
        stream.write_all(bytes.as_ref()).unwrap();
        stream
    }

    /// A tunnel that the proxy has granted.
    pub fn tunnel(&self, target: &str) -> TcpStream {
        let mut stream = self.say(format!("CONNECT {target} HTTP/1.1\r\n\r\n"));
        assert!(read_head(&mut stream).starts_with("HTTP/1.1 200"));
        stream
    }

    /// Each denial so far, as its target and grant.
    pub fn denials(&self) -> Vec<String> {
        self.egress.flush_denials(true);
        let show =
            |d: &Denial| format!("{} {}", d.target, d.grant.clone().unwrap_or_default().join(" "));
        let mut shown: Vec<_> = self.denials.lock().unwrap().iter().map(show).collect();
        shown.dedup();
        shown
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Runs the calling test again with a network of its own, from which even a faulty egress can't send
/// anything. False in that second run.
pub fn reran_offline() -> bool {
    const MARK: &str = "STOCKADE_TEST_OFFLINE";
    const LOOPBACK_UP: &str = "import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))
os.execv(sys.argv[1], sys.argv[1:])";
    if std::env::var_os(MARK).is_some() {
        return false;
    }
    let output = Command::new("unshare")
        .args(["-Urn", "/usr/bin/python3", "-c", LOOPBACK_UP])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(MARK, "1")
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
    true
}

/// Up to the blank line, or the end.
pub fn read_head(stream: &mut impl Read) -> String {
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") && stream.read_exact(&mut byte).is_ok() {
        head.extend(byte);
    }
    String::from_utf8_lossy(&head).into_owned()
}

pub fn read_all(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
