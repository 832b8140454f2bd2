//! The fields and query keys by which a request asks a server to take it for another.

use url::form_urlencoded;

// Names are compared by their letters alone, as CGI and PHP blur `-`, `_` and `.`.
const METHOD_FIELDS: [&str; 5] = [
    "xhttpmethodoverride",
    "xhttpmethod",
    "xmethodoverride",
    "xoriginalmethod",
    "xforwardedmethod",
];
/// After a mark, as in `_method` and `$httpMethod`. Without one they are an API's own.
const METHOD_KEYS: [&str; 2] = ["method", "httpmethod"];
const TARGET_FIELDS: [&str; 9] = [
    "xoriginalurl",
    "xoriginaluri",
    "xrewriteurl",
    "xforwardeduri",
    "xforwardedprefix",
    "xforwardedhost",
    "xhttphostoverride",
    "xhost",
    "forwarded",
];

/// The other methods that a request's `fields` and the query in its `target` name, in upper case.
pub fn methods<'a>(
    target: &'a str,
    fields: &'a [(String, Vec<u8>)],
) -> impl Iterator<Item = String> {
    let fields = fields.iter().filter(|field| is_among(&field.0, &METHOD_FIELDS));
    let query = target.split_once('?').unwrap_or_default().1;
    let pairs = query.split(';').flat_map(|part| form_urlencoded::parse(part.as_bytes()));
    let keys = pairs.filter(|(key, _)| {
        is_among(key, &METHOD_FIELDS)
            || !key.starts_with(char::is_alphabetic) && is_among(key, &METHOD_KEYS)
    });
    let values = fields.map(|field| String::from_utf8_lossy(&field.1)).chain(keys.map(|it| it.1));
    values.map(|value| value.trim().to_ascii_uppercase()).filter(|method| !method.is_empty())
}

/// Whether a field of this name may name another path or host.
pub fn names_target(field: &str) -> bool {
    is_among(field, &TARGET_FIELDS)
}

/// Such a field is dropped from trailers, which come after the request was judged.
pub fn is_override(name: &str) -> bool {
    is_among(name, &METHOD_FIELDS) || names_target(name)
}

fn is_among(name: &str, names: &[&str]) -> bool {
    let letters =
        || name.bytes().filter(u8::is_ascii_alphanumeric).map(|it| it.to_ascii_lowercase());
    names.iter().any(|known| letters().eq(known.bytes()))
}
