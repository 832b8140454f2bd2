//! What a run's or a session's own options allow.

use crate::Sandbox;

/// As flags. A variable is given by its name alone.
pub fn granted_by_options(sandbox: &Sandbox) -> Option<Vec<String>> {
    let mut words = Vec::new();
    for settings in [&sandbox.settings].into_iter().chain(&sandbox.session_policy) {
        let paths = |all: &[std::path::PathBuf]| {
            Vec::from_iter(all.iter().map(|it| it.display().to_string()))
        };
        let network = &settings.network;
        let targets = [
            ("--allow-read", paths(&settings.read)),
            ("--allow-write", paths(&settings.write)),
            ("--allow-socket", paths(&settings.sockets)),
            ("--allow-device", paths(&settings.devices)),
            ("--allow-host", network.hosts.clone()),
            ("--allow-request", network.requests.clone()),
            ("--allow-port", network.ports.iter().map(u16::to_string).collect()),
            ("--env", settings.env.iter().map(|(name, _)| name.display().to_string()).collect()),
        ];
        for (flag, targets) in targets {
            words.extend(targets.into_iter().flat_map(|target| [flag.into(), target]));
        }
        let switches = [
            ("--direct-network", settings.direct_network),
            ("--allow-localhost", network.localhost),
            ("--ssh-agent", network.ssh_agent),
            ("--gpg-agent", network.gpg_agent),
        ];
        words.extend(switches.iter().filter(|it| it.1 == Some(true)).map(|it| it.0.into()));
    }
    Some(words).filter(|words| !words.is_empty())
}
