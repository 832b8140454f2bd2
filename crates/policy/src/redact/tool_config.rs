//! Removes credentials from the settings of package managers.

use serde_json::Value;

use crate::builtin::credentials::{
    has_credential, is_credential_name, is_switch, without_userinfo,
};
use crate::builtin::toolchains::ConfigFormat;
use crate::builtin::variables::is_listed;

/// Maven keeps logins, and the headers that carry tokens, in these.
const SECRET_ELEMENTS: &[&str] = &["server", "username"];

/// Composer keeps logins by host name under these.
const SECRET_MEMBERS: &[&str] = &["bearer", "custom-headers", "header", "http-basic"];

/// The text of a settings file without its credentials.
pub fn scrub(content: &[u8], format: ConfigFormat) -> Vec<u8> {
    let text = String::from_utf8_lossy(content);
    let text = match format {
        ConfigFormat::Lines => without_secret_lines(&text),
        ConfigFormat::Xml => without_secret_elements(&text),
        ConfigFormat::Json => {
            let mut value =
                serde_json::from_str(&text).unwrap_or_else(|_| Value::Object(Default::default()));
            drop_secret_members(&mut value);
            format!("{value:#}")
        }
    };
    let lines = text
        .split_inclusive('\n')
        .map(|line| without_path_token(&without_proxy_login(&without_userinfo(line))));
    lines.collect::<String>().into_bytes()
}

fn is_secret_key(key: &str) -> bool {
    let key = key.trim_matches(|c: char| !c.is_alphanumeric() && c != '_').to_ascii_lowercase();
    // npm scopes a key to a registry as `//host/path/:key`.
    let key = key.rsplit(':').next().unwrap_or_default();
    // Bundler stores `user:password` under the host's name, with `__` for each dot.
    let is_bundler_login = key.starts_with("bundle_")
        && key.contains("__")
        && !["bundle_build__", "bundle_mirror__", "bundle_gem__"]
            .iter()
            .any(|p| key.starts_with(p));
    // Cargo's providers are programs, and its other settings refer to them.
    let is_provider = key.contains("credential-provider");
    is_bundler_login || is_credential_name(key) && !is_provider
}

fn drop_secret_members(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|key, _| !is_secret_key(key) && !SECRET_MEMBERS.contains(&&**key));
            members.values_mut().for_each(drop_secret_members);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_secret_members),
        _ => {}
    }
}

/// A variable that mise or cargo sets can hold anything, so it must be known to be harmless.
fn sets_unknown_variable(line: &str, is_in_table: bool) -> bool {
    let Some((key, value)) = line.split_once('=') else {
        return is_in_table && !line.trim().is_empty();
    };
    let key = key.trim();
    let dotted = key.strip_prefix("env.").or((key == "env").then_some(key));
    let Some(name) = dotted.or(is_in_table.then_some(key)) else { return false };
    let value = value.trim().trim_matches(['"', '\'']);
    let is_known = (is_listed(name) || value.starts_with('/')) && !has_credential(value);
    name.starts_with('#') || !(is_known || is_switch(value))
}

/// Whether any key on this line is a secret one. Inline tables hold several.
fn has_secret(line: &str) -> bool {
    let java_options = line.split("-D").skip(1).filter(|option| option.contains('='));
    line.split([',', '{']).chain(java_options).any(|part| {
        let part = part.trim_start_matches([' ', '\t', '#', ';', '-', '\u{feff}']);
        let end = [part.find('='), part.find([' ', '\t'])].into_iter().flatten().min();
        // A Java property may be written `key:value`.
        let end = end.or(part.find(':').filter(|&at| !part[at..].starts_with("://")));
        end.is_some_and(|end| !part.starts_with('[') && is_secret_key(&part[..end]))
    })
}

fn without_secret_lines(text: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut kept = String::new();
    let mut lines = text.split_inclusive('\n').peekable();
    let mut is_in_env = false;
    while let Some(mut line) = lines.next() {
        let table = line.strip_prefix('[').map(|rest| rest.trim_start_matches('['));
        is_in_env = table.map_or(is_in_env, |it| {
            it.starts_with("env]") || it.starts_with("env.") || it.contains(".env]")
        });
        if !has_secret(line) && (table.is_some() || !sets_unknown_variable(line, is_in_env)) {
            kept.push_str(line);
            continue;
        }
        // A value goes on inside triple quotes, after a backslash, or on deeper lines.
        if let Some(quotes) = ["\"\"\"", "'''"].into_iter().find(|q| line.matches(q).count() == 1) {
            lines.by_ref().find(|next| next.contains(quotes));
        }
        let depth = indent(line);
        while let Some(next) = lines.next_if(|next| {
            line.trim_end().ends_with('\\') || !next.trim().is_empty() && indent(next) > depth
        }) {
            line = next;
        }
    }
    kept
}

fn without_secret_elements(mut text: &str) -> String {
    let mut kept = String::new();
    while let Some(start) = text.find('<') {
        kept.push_str(&text[..start]);
        let tag = &text[start + 1..];
        let name = tag.split(|c: char| c.is_whitespace() || "/>".contains(c)).next().unwrap_or("");
        let is_secret = SECRET_ELEMENTS.contains(&name) || is_secret_key(name);
        let is_empty = tag.split('>').next().is_some_and(|inside| inside.ends_with('/'));
        text = if name.starts_with("!--") {
            tag.split_once("-->").map_or("", |(_, rest)| rest)
        } else if tag
            .strip_prefix("add key=\"")
            .and_then(|it| it.split('"').next())
            .is_some_and(is_secret_key)
        {
            tag.split_once('>').map_or("", |(_, rest)| rest)
        } else if is_secret && !is_empty {
            let closed = tag.split_once(&format!("</{name}"));
            closed.and_then(|(_, rest)| rest.split_once('>')).map_or("", |(_, rest)| rest)
        } else {
            kept.push('<');
            tag
        };
    }
    kept + text
}

/// A proxy may be written `user:password@host:port`, with no scheme.
fn without_proxy_login(line: &str) -> String {
    let is_proxy = |key: &str| key.to_ascii_lowercase().contains("proxy");
    let login = line.rsplit_once('@').and_then(|(before, host)| {
        let start = before.find(['=', ' '])?;
        let value = before[start..].trim_start_matches(['=', ' ', '"', '\'']);
        is_proxy(&before[..start]).then(|| [&before[..before.len() - value.len()], host].concat())
    });
    login.unwrap_or_else(|| line.into())
}

/// Conda puts a token in a channel's URL as `/t/TOKEN/`.
fn without_path_token(line: &str) -> String {
    let around =
        line.split_once("/t/").and_then(|(before, rest)| Some((before, rest.split_once('/')?.1)));
    around
        .filter(|(before, _)| before.contains("://"))
        .map_or_else(|| line.into(), |(before, after)| format!("{before}/{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrubbed(text: &str, format: ConfigFormat) -> String {
        String::from_utf8(scrub(text.as_bytes(), format)).unwrap()
    }

    #[test]
    fn credentials_go_and_settings_stay() {
        for (text, kept) in [
            ("fund=false\r\n//r.test/:_authToken=X\r\n_auth = X\n", "fund=false\r\n"),
            (
                "; //r.test/:_password=X\n@a:registry=https://r.test/@a\n",
                "@a:registry=https://r.test/@a\n",
            ),
            ("index-url = https://u:p@ss@r.test/simple\n", "index-url = https://r.test/simple\n"),
            (
                "[registries.token]\ntoken = \"\"\"\nX\n\"\"\"\nindex = 'i'\n",
                "[registries.token]\nindex = 'i'\n",
            ),
            ("proxy = \"u:X@p.test:80\"\n", "proxy = \"p.test:80\"\n"),
            ("org.gradle.jvmargs=-Xmx2g -Dhttp.proxyPassword=X\n", ""),
            ("  - https://r.test/t/X/main\n", "  - https://r.test/main\n"),
            ("registry = { url = 'u', token = 'X' }\n", ""),
            ("a:\n  npmAuthToken: >\n    X\n  b: 1\n", "a:\n  b: 1\n"),
            ("\"//r.test/:_authToken\" \"X\"\n", ""),
            (
                "signing.key=X\\\nX\nnexusPassword:X\norg.gradle.daemon=true\n",
                "org.gradle.daemon=true\n",
            ),
            (
                "[env]\nDSN = 'X'\nCC = 'cc'\n[tools]\nnode = '22'\n",
                "[env]\nCC = 'cc'\n[tools]\nnode = '22'\n",
            ),
            ("env.DSN = 'X'\nenv = { A = 'X' }\n", ""),
            ("BUNDLE_GEMS__R__TEST: \"u:X\"\nBUNDLE_JOBS: \"4\"\n", "BUNDLE_JOBS: \"4\"\n"),
        ] {
            assert_eq!(scrubbed(text, ConfigFormat::Lines), kept);
        }
    }

    #[test]
    fn nuget_and_composer_keep_their_sources() {
        let text = "<add key=\"a\" value=\"u\"/><add key=\"http_proxy.password\" value=\"X\"/>\
                    <packageSourceCredentials><a><add key=\"b\" value=\"X\"/></a></packageSourceCredentials>";
        assert_eq!(scrubbed(text, ConfigFormat::Xml), "<add key=\"a\" value=\"u\"/>");
        let text = r#"{"config": {"github-oauth": {"a": "X"}, "http-basic": {"a": "X"}, "url": "https://u:X@r.test"}}"#;
        let kept = scrubbed(text, ConfigFormat::Json).replace([' ', '\n'], "");
        assert_eq!(kept, r#"{"config":{"url":"https://r.test"}}"#);
    }

    #[test]
    fn maven_keeps_its_mirrors() {
        let text = "<servers><server><id>a</id><value>X</value></server></servers><!-- X -->\
                    <proxy><password>X</password><password/></proxy><url>https://u:X@r.test</url>";
        let kept = "<servers></servers><proxy><password/></proxy><url>https://r.test</url>";
        assert_eq!(scrubbed(text, ConfigFormat::Xml), kept);
    }
}
