//! Reads the values that may hold a mirror's URL from each tool's settings.

use toml::Value;

const INDEX_KEYS: [&str; 3] = ["index-url", "extra-index-url", "find-links"];

/// A value goes on over the lines that are indented further than its key.
pub fn pip(text: &str) -> Vec<String> {
    let mut urls = Vec::new();
    let mut key: Option<(usize, bool)> = None;
    for line in text.lines() {
        let content = line.trim();
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        }
        let indent = line.len() - line.trim_start().len();
        if let Some((_, wanted)) = key.filter(|key| indent > key.0) {
            urls.extend(wanted.then_some(content));
            continue;
        }
        key = content.split_once(['=', ':']).map(|(name, value)| {
            let name = name.trim().to_ascii_lowercase().replace('_', "-");
            let wanted = INDEX_KEYS.contains(&name.as_str());
            urls.extend(wanted.then_some(value));
            (indent, wanted)
        });
    }
    owned(urls)
}

pub fn npm(text: &str) -> Vec<String> {
    owned(text.lines().filter_map(|line| {
        let (key, value) = line.split_once('=')?;
        let key = key.trim();
        let wanted = key == "registry" || (key.starts_with('@') && key.ends_with(":registry"));
        value.split_whitespace().next().filter(|_| wanted)
    }))
}

pub fn uv(text: &str) -> Vec<String> {
    let document = Value::Table(text.parse().unwrap_or_default());
    let tables = [Some(&document), document.get("pip")].into_iter().flatten();
    let plain = tables.flat_map(|table| INDEX_KEYS.iter().flat_map(|key| items(table.get(key))));
    let named = items(document.get("index")).iter().filter_map(|index| index.get("url"));
    owned(plain.chain(named).filter_map(Value::as_str))
}

pub fn cargo(text: &str) -> Vec<String> {
    let document = Value::Table(text.parse().unwrap_or_default());
    owned([("source", "registry"), ("registries", "index")].into_iter().flat_map(|(table, key)| {
        let entries = document.get(table).and_then(Value::as_table).into_iter().flatten();
        entries.filter_map(move |(_, entry)| entry.get(key)?.as_str())
    }))
}

/// The `value` of each element under `<packageSources>`.
pub fn nuget(text: &str) -> Vec<String> {
    let mut parts = text.split("<!--");
    let start = parts.next().unwrap_or_default();
    let text = start.to_owned() + &String::from_iter(parts.flat_map(|it| after(it, "-->")));
    let sources = after(&text, "<packageSources>").unwrap_or_default();
    let sources = sources.split("</packageSources>").next().unwrap_or_default();
    let pieces = Vec::from_iter(sources.split(['"', '\'']));
    let is_value = |before: &str| before.split('=').next().is_some_and(|it| it.trim() == "value");
    let before_value = |pair: &&[&str]| pair[0].rsplit("<add").next().is_some_and(is_value);
    owned(pieces.chunks_exact(2).filter(before_value).map(|pair| pair[1]))
}

pub fn gem(text: &str) -> Vec<String> {
    yaml(text, |key, _| key.trim_start_matches(':') == "sources")
}

pub fn bundler(text: &str) -> Vec<String> {
    yaml(text, |key, _| key.starts_with("BUNDLE_MIRROR__"))
}

/// Other types of repository are single projects on a code host.
pub fn composer(text: &str) -> Vec<String> {
    let document: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    let repositories = &document["repositories"];
    let named = repositories.as_object().into_iter().flat_map(|members| members.values());
    let all = repositories.as_array().into_iter().flatten().chain(named);
    owned(all.filter(|it| it["type"] == "composer").filter_map(|it| it["url"].as_str()))
}

/// Only what leads to conda-forge, and no other channel.
pub fn conda(text: &str) -> Vec<String> {
    yaml(text, |key, item| match key {
        "channels" | "custom_channels" | "mirrored_channels" => item.contains("conda-forge"),
        _ => key == "channel_alias",
    })
}

/// The wanted items under top-level keys. An item is a line, or a part of `[a, b]` or `{a: b}`.
fn yaml(text: &str, is_wanted: impl Fn(&str, &str) -> bool) -> Vec<String> {
    let (mut found, mut key) = (Vec::new(), "");
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let mut value = line.split(" #").next().unwrap_or_default().trim_end();
        if !value.is_empty() && !value.starts_with([' ', '-']) {
            (key, value) = value.split_once(": ").unwrap_or((value.trim_end_matches(':'), ""));
        }
        let items = value.split([',', '[', ']', '{', '}']);
        found.extend(items.filter(|item| is_wanted(key.trim_matches(['"', '\'']), item)));
    }
    owned(found)
}

fn after<'a>(text: &'a str, mark: &str) -> Option<&'a str> {
    text.split_once(mark).map(|(_, rest)| rest)
}

fn owned<'a>(values: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    values.into_iter().map(str::to_owned).collect()
}

fn items(value: Option<&Value>) -> &[Value] {
    match value {
        Some(Value::Array(values)) => values,
        Some(value) => std::slice::from_ref(value),
        None => &[],
    }
}
