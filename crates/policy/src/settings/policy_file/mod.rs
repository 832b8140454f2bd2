//! The grammar of policy files.

mod diagnostic;
mod quantity;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use self::quantity::{Size, Time};
use super::{
    ApprovalPolicy, CommandRule, HistoryLimits, IsolationLevel, Limits, Mode, ProcView,
    SeatbeltBase, Settings,
};
use crate::decision::Source;
use crate::error::Invalid;
use crate::network::{NetworkSettings, Publish};
use crate::text::decode;

/// What the commands that Stockade runs may do. Relative paths start at this file's folder.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Stockade policy")]
struct PolicyFile {
    /// File access. The network is granted separately.
    mode: Option<Mode>,
    /// The absolute path at which commands see the workspace, such as `/workspace`.
    workspace_at: Option<PathBuf>,
    /// Which mechanisms confine a command.
    isolation: Option<IsolationLevel>,
    /// What `/proc` shows.
    proc: Option<ProcView>,
    /// What macOS does where no rule decides.
    seatbelt_base: Option<SeatbeltBase>,
    /// When a session asks before it runs a call.
    approval: Option<ApprovalPolicy>,
    /// Allow, ask about or deny a session's commands by their first words.
    rules: Vec<CommandRule>,
    files: FileTable,
    network: NetworkTable,
    env: EnvTable,
    /// For each variable, the hosts or requests that get its real value. Commands see a placeholder.
    secrets: BTreeMap<String, Vec<String>>,
    limits: LimitTable,
    history: HistoryTable,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct FileTable {
    /// Paths that can be read.
    read: Vec<PathBuf>,
    /// Paths that can be read and written.
    write: Vec<PathBuf>,
    /// Paths and globs that stay hidden whatever is granted.
    deny: Vec<PathBuf>,
    /// Paths that are hidden, but for what is granted in them.
    hide: Vec<PathBuf>,
    /// Paths and globs that can't be written whatever is granted.
    read_only: Vec<PathBuf>,
    /// Writes to package caches last for one session or run, in place of the workspace's layer.
    private_caches: Option<bool>,
    /// Devices such as `/dev/kvm`.
    devices: Vec<PathBuf>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct NetworkTable {
    /// Hosts that can be reached: `HOST[:PORT]`, `*.suffix`, `*` or a preset such as `@pypi`.
    hosts: Vec<String>,
    /// Hosts that stay out of reach whatever is granted.
    deny: Vec<String>,
    /// HTTP requests that can be sent, such as `GET api.github.com/repos/acme/**` or `@npm:read`.
    requests: Vec<String>,
    /// HTTP requests that can't be sent whatever is granted.
    deny_requests: Vec<String>,
    /// For each name, an address that you vouch for. The name must be among the hosts too.
    addresses: BTreeMap<String, String>,
    /// Ports of the host's `localhost` that appear inside.
    ports: Vec<u16>,
    /// Ports of the sandbox's `localhost` that appear on the host's: a port, `"HOST_PORT:PORT"` or
    /// `"auto"`.
    publish: Vec<Publish>,
    /// On macOS, every port of `localhost`: a command's own servers, and yours. Elsewhere a command
    /// has its own `localhost`, and this does nothing.
    localhost: Option<bool>,
    /// Your ssh agent, without the keys.
    ssh_agent: Option<bool>,
    /// Your gpg agent, without the keys.
    gpg_agent: Option<bool>,
    /// Unix sockets of the host that can be reached.
    sockets: Vec<PathBuf>,
    /// The host's network, unfiltered.
    direct: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct EnvTable {
    /// Variables to pass from the host.
    pass: Vec<String>,
    /// Variables to set.
    set: BTreeMap<String, String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct LimitTable {
    /// Wall-clock time, such as `"2m"`. A number is seconds.
    timeout: Option<Time>,
    /// Memory of the whole process tree, such as `"4GiB"`. A number is bytes.
    memory: Option<Size>,
    /// Processes alive at once.
    max_processes: Option<std::num::NonZeroU64>,
    /// CPU time of the whole process tree, such as `"10m"`. A number is seconds.
    cpu_time: Option<Time>,
    /// Cores in use at once, such as 2 or 0.5.
    cpus: Option<f64>,
    /// What one command may add to the disk, such as `"10GiB"`. A number is bytes.
    disk: Option<Size>,
    /// How much of each captured stream is kept.
    max_output: Option<Size>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct HistoryTable {
    /// Keep only so many runs for undo. By default their size and age decide.
    runs: Option<std::num::NonZeroU64>,
    /// How much content is kept for one workspace in all, such as `"4GiB"`.
    size: Option<Size>,
    /// The largest file that is copied when it is only opened for writing.
    file_size: Option<Size>,
}

impl PolicyFile {
    fn settings(self, source: Source) -> Settings {
        let Self { files, network, env, secrets, limits, history, .. } = self;
        let passed = env.pass.into_iter().map(|name| (name.into(), None));
        let set = env.set.into_iter().map(|(name, value)| (name.into(), Some(value.into())));
        let secrets =
            secrets.iter().flat_map(|(name, to)| to.iter().map(move |to| format!("{name}={to}")));
        let addresses = network.addresses.iter().map(|(name, at)| format!("{name}={at}"));
        Settings {
            source,
            mode: self.mode,
            workspace_at: self.workspace_at,
            isolation: self.isolation,
            proc: self.proc,
            seatbelt_base: self.seatbelt_base,
            approval: self.approval,
            rules: self.rules,
            read: files.read,
            write: files.write,
            deny: files.deny,
            hide: files.hide,
            private_caches: files.private_caches,
            read_only: files.read_only,
            devices: files.devices,
            sockets: network.sockets,
            direct_network: network.direct,
            network: NetworkSettings {
                hosts: network.hosts,
                deny: network.deny,
                requests: network.requests,
                deny_requests: network.deny_requests,
                addresses: addresses.collect(),
                secrets: secrets.collect(),
                ports: network.ports,
                publish: network.publish,
                localhost: network.localhost,
                ssh_agent: network.ssh_agent,
                gpg_agent: network.gpg_agent,
            },
            env: passed.chain(set).collect(),
            limits: Limits {
                timeout: limits.timeout.map(|time| time.0),
                memory: limits.memory.map(|size| size.0),
                processes: limits.max_processes.map(Into::into),
                has_defaults: false,
                cpu_time: limits.cpu_time.map(|time| time.0),
                millicores: limits.cpus.map(Limits::millicores_of),
                disk: limits.disk.map(|size| size.0),
                output: limits.max_output.map(|size| size.0),
                history: HistoryLimits {
                    runs: history.runs.map(Into::into),
                    bytes: history.size.map(|size| size.0),
                    file_bytes: history.file_size.map(|size| size.0),
                },
            },
        }
    }
}

/// The JSON Schema of a policy file.
pub fn policy_schema() -> serde_json::Value {
    schemars::schema_for!(PolicyFile).to_value()
}

impl Settings {
    /// Parses the content of the policy file at `path`.
    pub fn from_file(path: &Path, content: &[u8]) -> Result<Self, Invalid> {
        let text = decode(content)
            .map_err(|(line, cause)| Invalid(format!("{}:{line}: {cause}", path.display())))?;
        let file: PolicyFile =
            toml::from_str(&text).map_err(|error| diagnostic::from_toml(path, &text, &error))?;
        Ok(file.settings(Source::File(path.to_owned())))
    }

    /// Parses a policy file given as JSON, whose relative paths start at `folder`.
    pub fn from_json(folder: &Path, json: &str) -> Result<Self, Invalid> {
        let file: PolicyFile =
            serde_json::from_str(json).map_err(|error| Invalid(format!("bad policy: {error}")))?;
        Ok(file.settings(Source::File(folder.join("(session policy)"))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str =
        "mode = 'read-only'\n[files]\nread = ['~/é']\n[limits]\ntimeout = 1.5\nmemory = '1KiB'\n";

    fn parse(content: &[u8]) -> Result<Settings, String> {
        Settings::from_file(Path::new("p.toml"), content).map_err(|error| error.0)
    }

    #[test]
    fn file_reads_the_same_however_it_was_saved() {
        let clean = parse(CLEAN.as_bytes()).unwrap();
        assert_eq!((clean.limits.memory, &clean.read[0]), (Some(1024), &PathBuf::from("~/é")));
        let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
        assert_eq!(parse(windows.as_bytes()).unwrap(), clean);
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_eq!(
                parse(&Vec::from_iter(windows.encode_utf16().flat_map(order))).unwrap(),
                clean
            );
        }
    }

    #[test]
    fn error_gives_the_file_the_line_and_the_nearest_key() {
        for (text, start, part) in [
            (&b"\n[files]\nraed = []"[..], "p.toml:3:", "did you mean `read`?"),
            (b"[files]\nallow_read = []", "p.toml:2:", "did you mean `read`?"),
            (b"[netwrok]", "p.toml:1:", "did you mean `network`?"),
            (b"timeout = 1", "p.toml:1:", "`timeout` belongs under [limits]"),
            (b"[files]\nmode = 'read-only'", "p.toml:2:", "`mode` belongs at the top"),
            (b"mode = 'readonly'", "p.toml:1:", "did you mean `read-only`?"),
            (b"[limits]\ntimeout = 0", "p.toml:2:", "above zero"),
            (b"[limits]\nmemory = 'lots'", "p.toml:2:", "not a size"),
            (b"[files]\nread = 'x'", "p.toml:2:", "expected a sequence"),
            (b"\n# \xe9", "p.toml:2:", "not UTF-8"),
            (b"\xff\xfe\n\0#", "p.toml:2:", "not UTF-16LE"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(
                error.starts_with(start) && error.contains(part) && !error.contains('\n'),
                "{error}"
            );
        }
    }
}
