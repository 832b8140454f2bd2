//! Finds what instructions import, and the programs and servers that settings name.

use std::path::{Path, PathBuf};

use serde_json::Value;
use stockade_policy::network::Endpoint;
use stockade_policy::{Operation, User};

use super::credentials::SERVERS;
use super::notes::{Notes, remedy};
use super::settings::Table;
use super::sources::Sources;

/// The keys whose values are commands, or folders that the agent is to work in too.
#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "command", "bash", "args", "notify", "apiKeyHelper", "plugin", "config_file", "additionalDirectories", "includeDirectories",
];
/// The keys whose values are files of instructions.
const INSTRUCTIONS: &[&str] =
    &["instructions", "fileName", "model_instructions_file", "experimental_instructions_file"];

/// The programs that fetch a server before they start it, with the registry of each.
#[rustfmt::skip]
const FETCHERS: [(&str, &str); 5] = [
    ("npx", "registry.npmjs.org:443"), ("bunx", "registry.npmjs.org:443"), ("pnpx", "registry.npmjs.org:443"),
    ("uvx", "pypi.org:443"), ("pipx", "pypi.org:443"),
];

/// The paths that a text in `folder` imports with `@`, outside its code.
pub fn imports(text: &str, folder: &Path, user: &User) -> Vec<PathBuf> {
    let mut is_code = false;
    let prose = text.trim_start_matches('\u{feff}').lines().filter(|line| {
        is_code ^= line.trim_start().starts_with("```");
        !is_code
    });
    let mut paths = Vec::new();
    for part in prose.flat_map(|line| line.split('`').step_by(2)) {
        for word in part.replace("\\ ", "\0").split_whitespace() {
            let Some(named) = word.strip_prefix('@') else { continue };
            let named = named.split('#').next().unwrap_or_default().replace('\0', " ");
            let named = named.trim_end_matches(['.', ',', ';', ':', ')']);
            paths.extend((!named.is_empty()).then(|| user.expand(named.as_ref(), folder)));
        }
    }
    paths
}

/// What a settings file names.
#[derive(Default)]
pub struct Named {
    /// The paths in its commands.
    pub arguments: Vec<PathBuf>,
    pub instructions: Vec<PathBuf>,
}

impl Named {
    /// `variable` stands for `folder`, which holds the settings.
    pub fn find(table: &Table, (variable, folder): (Option<&str>, &Path), user: &User) -> Self {
        let mut named = Self::default();
        let mut bases = vec![("~".to_owned(), &*user.home)];
        for (name, path) in
            [("HOME", &*user.home)].into_iter().chain(variable.map(|it| (it, folder)))
        {
            bases.extend([(format!("${name}"), path), (format!("${{{name}}}"), path)]);
        }
        let path_of = |word: &str| {
            let word = word.trim_start_matches("file://");
            let based = bases.iter().find_map(|(start, base)| {
                Some(base.join(word.strip_prefix(start)?.strip_prefix('/')?))
            });
            based.or_else(|| (word.starts_with('/') && word.len() > 1).then(|| word.into()))
        };
        visit_strings(table, "", &mut |key, text| {
            if INSTRUCTIONS.contains(&key) {
                named.instructions.push(path_of(text).unwrap_or_else(|| folder.join(text)));
            } else if COMMANDS.contains(&key) {
                // An item of a list is one word, whatever spaces it has.
                named
                    .arguments
                    .extend(words(text).iter().map(|it| &**it).chain([text]).filter_map(path_of));
                named.arguments.extend((key == "config_file").then(|| folder.join(text)));
            }
        });
        named
    }
}

fn visit_strings(table: &Table, key: &str, visit: &mut dyn FnMut(&str, &str)) {
    fn value(it: &Value, key: &str, visit: &mut dyn FnMut(&str, &str)) {
        match it {
            Value::String(text) => visit(key, text),
            Value::Array(items) => items.iter().for_each(|item| value(item, key, visit)),
            Value::Object(table) => visit_strings(table, key, visit),
            _ => {}
        }
    }
    let is_off = table.get("enabled") == Some(&false.into()) && !key.is_empty();
    table.iter().filter(|_| !is_off).for_each(|(key, it)| value(it, key, visit));
}

/// A shell line's words without their quotes. What follows a `>` is written, not run.
fn words(line: &str) -> Vec<String> {
    let (mut words, mut quote, mut characters) = (vec![String::new()], None, line.chars());
    while let Some(next) = characters.next() {
        let is_target = words.last().is_some_and(|word| word.ends_with('>'));
        match (next, quote) {
            ('"' | '\'', None) => quote = Some(next),
            _ if quote == Some(next) => quote = None,
            (' ', None) if is_target => {}
            (' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '=', None) => {
                words.push(String::new())
            }
            _ => {
                let plain = if next == '\\' { characters.next() } else { Some(next) };
                words.last_mut().into_iter().for_each(|word| word.extend(plain));
            }
        }
    }
    words
}

/// Notes the hosts and variables that the MCP servers in `table` need and aren't granted.
pub fn note_servers(table: &Table, sources: &Sources<'_>, notes: &mut Notes) {
    for (key, inner) in table.iter().filter_map(|(key, it)| Some((key, it.as_object()?))) {
        if !SERVERS.contains(&&**key) {
            note_servers(inner, sources, notes);
            continue;
        }
        for (name, server) in inner.iter().filter(|(_, it)| it["enabled"] != false) {
            note_server(name, server, sources, notes);
        }
    }
}

fn note_server(
    name: &str,
    server: &Value,
    Sources { host, policy, .. }: &Sources<'_>,
    notes: &mut Notes,
) {
    let program = server["command"].as_str().or(server["command"][0].as_str()).map(Path::new);
    let registry =
        FETCHERS.iter().find(|it| program.is_some_and(|program| program.ends_with(it.0)));
    let url = ["url", "httpUrl"].iter().find_map(|key| server[key].as_str());
    let target = url.and_then(endpoint).or_else(|| registry?.1.parse().ok());
    let denial = target.and_then(|target| {
        let evidence = stockade_policy::Evidence::Output;
        policy.decide_connect(&target).denial(Operation::Connect, target.to_string(), evidence)
    });
    if let Some(denial) = denial {
        let remedy = denial.allow_line().map_or(denial.rule, |line| format!("run `{line}`"));
        let why = format!("it needs {}; {remedy}", denial.target);
        notes.left_out(&format!("the MCP server {name}"), &why);
    }
    let Some(server) = server.as_object() else { return };
    visit_strings(server, "", &mut |_, text| {
        for word in text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_') {
            if word.contains('_') && host.variable(word).is_some() && policy.env.get(word).is_none()
            {
                let why = format!("your variables are withheld; {}", remedy("--env", word));
                notes.left_out(&format!("{word} for the MCP server {name}"), &why);
            }
        }
    });
}

fn endpoint(url: &str) -> Option<Endpoint> {
    let (scheme, rest) = url.split_once("://")?;
    let authority = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    let has_port = authority.rsplit(']').next()?.contains(':');
    let port = if ["https", "wss"].contains(&scheme) { 443 } else { 80 };
    if has_port { authority.parse().ok() } else { format!("{authority}:{port}").parse().ok() }
}
