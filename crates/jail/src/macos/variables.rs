//! The variables that make programs work under Seatbelt, which shows no path in another's place and
//! leads no connection to the proxy.

use std::ffi::OsString;
use std::path::Path;

use stockade_policy::java::{TOOL_OPTIONS, quoted};
use stockade_policy::{Environment, Source};

/// Programs that don't look at `TMPDIR`, and where in it each is told to write instead.
const TEMPORARY: &[(&str, &str)] =
    &[("TMPPREFIX", "zsh"), ("xcrun_db", "xcrun_db"), ("CLANG_MODULE_CACHE_PATH", "modules")];

/// Cargo's own git client checks certificates through the Keychain's service, and git doesn't.
const CARGO_GIT: (&str, &str) = ("CARGO_NET_GIT_FETCH_WITH_CLI", "true");

/// Maven 3.9 and Maven 4 pass over the JVM's proxy unless they are told this.
const MAVEN_PROXY: &[&str] =
    &["aether.connector.http.useSystemProperties", "aether.transport.apache.useSystemProperties"];

/// Sets those that the user hasn't.
pub fn set_defaults(env: &mut Environment, tmp: &Path) {
    let inside = TEMPORARY.iter().map(|(name, inside)| (*name, tmp.join(inside).into()));
    let others = [("TMPDIR", OsString::from(tmp)), (CARGO_GIT.0, CARGO_GIT.1.into())];
    for (name, value) in inside.chain(others) {
        if env.get(name).is_none_or(|given| given.source == Source::BuiltIn) {
            env.set(name, value);
        }
    }
}

/// A JVM heeds neither `HOME`, `TMPDIR` nor the proxy variables. The user's own options come after
/// these, and so win. Call it once the variables are final.
pub fn add_java_options(env: &mut Environment, proxy_port: Option<u16>) {
    // To Seatbelt, an IPv4 address on an IPv6 socket is not `localhost`.
    let mut properties = vec![("java.net.preferIPv4Stack", "true".to_owned())];
    for (property, variable) in [("user.home", "HOME"), ("java.io.tmpdir", "TMPDIR")] {
        let path = env.get(variable).and_then(|it| it.value.to_str());
        properties.extend(path.map(|path| (property, quoted(path))));
    }
    if let Some(port) = proxy_port {
        properties.extend(["http.proxyHost", "https.proxyHost"].map(|it| (it, "127.0.0.1".into())));
        properties.extend(["http.proxyPort", "https.proxyPort"].map(|it| (it, port.to_string())));
        properties.push(("http.nonProxyHosts", "localhost|*.localhost|127.*|[::1]".into()));
        properties.extend(MAVEN_PROXY.iter().map(|it| (*it, "true".into())));
    }
    let words = properties.iter().map(|(name, value)| format!("-D{name}={value}"));
    let mut options = OsString::from(Vec::from_iter(words).join(" "));
    options.extend(env.get(TOOL_OPTIONS).iter().flat_map(|own| [" ".as_ref(), &*own.value]));
    env.set(TOOL_OPTIONS, options);
}
