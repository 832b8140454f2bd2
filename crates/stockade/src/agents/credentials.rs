//! Takes the credentials out of an agent's settings.

use serde_json::{Map, Value};
use stockade_policy::credentials::{
    has_credential, has_token, is_credential_name, is_switch, without_userinfo,
};
use stockade_policy::redact::{Known, PLACEHOLDER, redact};
use stockade_policy::secret_names::Syntax;
use stockade_policy::{AgentPreset, Policy};

use super::notes::{Notes, remedy};
use super::tokens::without_tokens;

/// The agents' names for the table of MCP servers.
pub const SERVERS: [&str; 3] = ["mcpServers", "mcp_servers", "mcp"];
const VARIABLES: [&str; 3] = ["env", "environment", "set"];
const HEADERS: [&str; 2] = ["headers", "http_headers"];
const PLAIN_HEADERS: [&str; 3] = ["accept", "content-type", "user-agent"];
/// A changed rule would match nothing, and let through what the user forbade.
const RESTRICTIONS: [&str; 5] = ["deny", "ask", "permission", "exclude", "excludeTools"];
/// A key with one of these endings says where a credential is, and holds none.
const POINTERS: [&str; 7] = ["env_var", "env_key", "helper", "url", "uri", "store", "command"];

/// A key with one of these endings holds sentences, in which "token:" announces nothing.
const PROSE: [&str; 4] = ["instructions", "prompt", "description", "template"];

pub struct Scrubber<'a> {
    pub agent: &'a AgentPreset,
    pub policy: &'a Policy,
    /// The file, as the user would name it.
    pub file: String,
    pub notes: &'a mut Notes,
}

impl Scrubber<'_> {
    /// Tells whether `settings` had any, apart from those under `login_keys`.
    pub fn scrub(&mut self, settings: &mut Map<String, Value>, login_keys: &[&str]) -> bool {
        let before = settings.clone();
        for (key, value) in settings.iter_mut().filter(|it| !login_keys.contains(&it.0.as_str())) {
            self.value(&mut vec![key.clone()], value);
        }
        *settings != before
    }

    fn value(&mut self, keys: &mut Vec<String>, value: &mut Value) {
        let key = keys.last().cloned().unwrap_or_default();
        match value {
            _ if RESTRICTIONS.contains(&&*key) && server_of(keys).is_none() => {}
            Value::Object(table) if VARIABLES.contains(&&*key) && !is_server(keys) => {
                self.variables(keys, table)
            }
            Value::Object(table) if HEADERS.contains(&&*key) => table.retain(|name, value| {
                let text = value.as_str().unwrap_or_default();
                let is_kept = PLAIN_HEADERS.contains(&&*name.to_lowercase()) || is_reference(text);
                if !is_kept {
                    self.note(keys, &format!("the header {name}"));
                }
                is_kept
            }),
            Value::Object(table) => {
                for (name, inner) in table {
                    keys.push(name.clone());
                    self.value(keys, inner);
                    keys.pop();
                }
            }
            Value::Array(items) => {
                let is_command = ["args", "command", "notify"].contains(&&*key);
                let mut previous = String::new();
                for item in items {
                    let Value::String(text) = item else {
                        self.value(keys, item);
                        continue;
                    };
                    let is_secret = is_command
                        && !is_reference(text)
                        && (announces(&previous) && is_value(text) || is_random_word(text));
                    previous.clone_from(text);
                    self.text(keys, text, is_secret);
                }
            }
            Value::String(text) => {
                let name = key.to_lowercase();
                // Such as `token_limit_scope = "total"`, where a placeholder would be an error.
                let is_choice = server_of(keys).is_none()
                    && !["passw", "secret"].iter().any(|word| name.contains(word))
                    && text.len() < 24
                    && text.bytes().all(|it| it.is_ascii_lowercase() || b"_-+".contains(&it));
                let is_secret = is_credential_name(&name)
                    && !is_choice
                    && !POINTERS.iter().any(|end| name.ends_with(end))
                    && !["key", "auth"].contains(&&*name)
                    && !is_switch(text)
                    && !is_reference(text);
                self.text(keys, text, is_secret)
            }
            _ => {}
        }
    }

    fn text(&mut self, keys: &[String], text: &mut String, is_secret: bool) {
        let key = keys.last().map_or("", String::as_str);
        let kept = match is_secret {
            true => PLACEHOLDER.into(),
            false if PROSE.iter().any(|end| key.ends_with(end)) => scrub_tokens(text),
            false => scrub_words(text),
        };
        if kept != *text {
            *text = kept;
            // Agents save whole commands as rules, and one less only means one more prompt.
            if key != "allow" {
                self.note(keys, &format!("a credential in `{key}`"));
            }
        }
    }

    fn variables(&mut self, keys: &[String], table: &mut Map<String, Value>) {
        let (is_agents, mut withheld) = (keys.len() == 1, Vec::new());
        table.retain(|name, value| {
            let Value::String(text) = value else { return true };
            // These would lead the agent past the sandbox's proxy, to nowhere.
            if name.to_lowercase().ends_with("_proxy") {
                return false;
            }
            if is_agents && (self.agent.passed.contains(&&**name) || is_plain_setting(name, text))
                || is_harmless(name, text)
            {
                return true;
            }
            let passed = self.policy.env.get(name).and_then(|it| it.value.to_str());
            match passed {
                Some(passed) => *text = passed.into(),
                None => withheld.push(name.clone()),
            }
            passed.is_some()
        });
        if let Some(first) = withheld.first() {
            let what = format!("{} {}", withheld.join(", "), self.place(keys));
            let more = if withheld.len() > 1 { " and so on" } else { "" };
            let why =
                format!("credentials are withheld; export it and {}{more}", remedy("--env", first));
            self.notes.left_out(&what, &why);
        }
    }

    fn place(&self, keys: &[String]) -> String {
        match server_of(keys) {
            Some(server) => format!("of the MCP server {server}"),
            None => format!("in {}", self.file),
        }
    }

    fn note(&mut self, keys: &[String], what: &str) {
        let why =
            "credentials are withheld; have it read a variable, and run `stockade allow env NAME`";
        self.notes.left_out(&format!("{what} {}", self.place(keys)), why);
    }
}

fn server_of(keys: &[String]) -> Option<&str> {
    keys.windows(2).find(|pair| SERVERS.contains(&&*pair[0])).map(|pair| &*pair[1])
}

fn is_server(keys: &[String]) -> bool {
    matches!(keys, [.., table, _] if SERVERS.contains(&&**table))
}

/// Whether the agent fills the value in from a variable or a file, with no default to fall back on.
fn is_reference(text: &str) -> bool {
    let last = text.trim_matches(['"', '\'']).rsplit([' ', ':']).next().unwrap_or_default();
    let name = last.strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
    let is_name = |name: &str| {
        !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_.".contains(&it))
    };
    let is_shouted = |name: &str| last.ends_with('}') || !name.contains(char::is_lowercase);
    (name.is_some_and(|name| is_name(name) && is_shouted(name))
        || ["{env:", "{file:"].iter().any(|start| text.contains(start)) && text.ends_with('}'))
        && !has_token(text)
}

/// A server's variable may hold a credential under any name, so only what plainly can't is kept.
fn is_harmless(name: &str, value: &str) -> bool {
    let is_path = ["/", "~/", "./", "${"].iter().any(|start| value.starts_with(start));
    let is_address = value.starts_with("http") && !value.contains('?');
    let by_dotenv = || {
        let line = format!("{name}={}", Value::from(value));
        redact(line.as_bytes(), Syntax::Dotenv, Known::default()).is_some_and(|it| !it.lacks_any)
    };
    is_reference(value)
        || is_switch(value)
        || (is_path || is_address) && is_plain_setting(name, value) && !value.contains(":-")
        || by_dotenv()
}

/// The agent's own variables are mostly limits and names of models.
fn is_plain_setting(name: &str, value: &str) -> bool {
    let is_count = name.ends_with("_TOKENS") && value.parse::<u32>().is_ok();
    is_count
        || !is_credential_name(name)
            && !name.ends_with("HEADERS")
            && !has_credential(value)
            && !is_random_word(value)
            && scrub_words(value) == value
}

/// Whether what follows this word is a credential.
fn announces(word: &str) -> bool {
    let word = word.trim_matches(['"', '\'']);
    let is_flag = word.starts_with('-') && !word.contains('=') && !word.starts_with("--no-");
    ["Bearer", "Basic"].contains(&word)
        || (is_flag || word.ends_with(':')) && is_credential_name(word.trim_end_matches(':'))
}

/// After a flag that names a credential, whether this is one and not its file or the next flag.
fn is_value(word: &str) -> bool {
    let word = word.trim_matches(['"', '\'']);
    // A hook that looks for secrets has patterns such as `password=.*`.
    word.starts_with(|it: char| it.is_alphanumeric() || "_+!#%@".contains(it))
        && !is_switch(word)
        && !announces(word)
}

fn is_random_word(word: &str) -> bool {
    let is_hex = word.len() >= 24 && word.bytes().all(|it| it.is_ascii_hexdigit() || it == b'-');
    !word.contains(['/', ' ', '=']) && (is_hex || has_token(word))
}

fn scrub_tokens(text: &str) -> String {
    without_tokens(text.as_bytes()).and_then(|it| String::from_utf8(it).ok()).unwrap_or(text.into())
}

/// A command line or a URL, with a placeholder for each credential.
fn scrub_words(text: &str) -> String {
    let known = scrub_tokens(text);
    let (mut kept, mut previous) = (String::new(), "");
    for part in known.split_inclusive([' ', '\n', '\t', '"', '\'']) {
        let word = part.trim_end_matches([' ', '\n', '\t', '"', '\'']);
        if word.is_empty() {
        } else if announces(previous) && is_value(word) {
            kept.push_str(PLACEHOLDER);
        } else if word.contains("://") {
            kept.push_str(&scrub_url(word));
        } else {
            kept.push_str(&scrub_pair(word));
        }
        kept.push_str(&part[word.len()..]);
        previous = if word.is_empty() { previous } else { word };
    }
    kept
}

/// `NAME=VALUE`, or a header with no space in it.
fn scrub_pair(word: &str) -> String {
    let is_secret = |at: &usize| {
        let (name, value) = (&word[..*at], &word[at + 1..]);
        let is_named = is_credential_name(name) && is_value(value);
        !is_reference(value) && (is_named || word[*at..].starts_with('=') && is_random_word(value))
    };
    let first = word.match_indices(['=', ':']).map(|(at, _)| at).find(is_secret);
    first.map_or(word.into(), |at| format!("{}{PLACEHOLDER}", &word[..=at]))
}

fn scrub_url(url: &str) -> String {
    let login = url.split_once("://").and_then(|it| it.1.split_once('@')).map(|it| it.0);
    let is_kept = login.is_some_and(|login| login == "git" || is_reference(login));
    let url = if is_kept { url.into() } else { without_userinfo(url) };
    let is_file = url.starts_with("file:");
    let scrub = |part: &str| {
        let word = part.trim_end_matches(['/', '?', '&', ';', '#']);
        let kept = match is_random_word(word) && !is_file {
            true => PLACEHOLDER.into(),
            false if word.contains('=') => scrub_pair(word),
            false => word.into(),
        };
        kept + &part[word.len()..]
    };
    url.split_inclusive(['/', '?', '&', ';', '#']).map(scrub).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn command_or_url_loses_only_its_credentials() {
        for (text, expected) in [
            (
                "postgres://me:pw@db.test/app?sslmode=require",
                "postgres://db.test/app?sslmode=require",
            ),
            ("https://a.test/mcp?api_key=abc&mode=x", "https://a.test/mcp?api_key=?&mode=x"),
            ("https://a.test/s/0123456789abcdef0123456789/sse", "https://a.test/s/?/sse"),
            (
                "curl -H 'Authorization: Bearer abc' a.test",
                "curl -H 'Authorization: Bearer ?' a.test",
            ),
            ("TOKEN=abc run --api-key def --password=ghi", "TOKEN=? run --api-key ? --password=?"),
            ("grep -E 'password=.*|token=[a-z]'", "grep -E 'password=.*|token=[a-z]'"),
            ("X-Api-Key:abc", "X-Api-Key:?"),
            ("run --token \"$TOKEN\" --key-file ~/k", "run --token \"$TOKEN\" --key-file ~/k"),
            ("https://a.test/?key=${KEY}", "https://a.test/?key=${KEY}"),
            (
                "jq -r '.model.display_name' | cut -d: -f1",
                "jq -r '.model.display_name' | cut -d: -f1",
            ),
        ] {
            assert_eq!(scrub_words(text).replace(PLACEHOLDER, "?"), expected);
        }
    }
}
