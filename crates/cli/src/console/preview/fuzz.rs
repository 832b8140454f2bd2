//! Targets for `fuzz/run`. Each panics if a parser breaks a promise.

use super::markdown::{self, Token};
use super::references::References;
use super::{decode, html, table};

fn no_files() -> References {
    References::new("a/b", |path| {
        assert!(!path.split('/').any(|name| name == ".."), "{path}");
        None
    })
}

/// A page that is parsed again, as the browser does, has nothing that runs or names a host.
pub fn page(input: &[u8]) {
    let Ok(clean) = html::sanitized(&decode(input), no_files()) else { return };
    let active = ["base", "embed", "form", "iframe", "meta", "object", "script"];
    let again = ammonia::Builder::default()
        .rm_clean_content_tags(["script"])
        .add_tags(active.into_iter().chain(["image", "link", "svg", "use", "video"]))
        .add_generic_attributes(["href", "poster", "src", "srcset"])
        .add_generic_attribute_prefixes(["on"])
        .add_url_schemes(["about", "data", "javascript"])
        .link_rel(None)
        .attribute_filter(|_, name, value| {
            let is_own = ["#", "about:srcdoc#", "data:"].iter().any(|it| value.starts_with(it));
            assert!(is_own || !["href", "poster", "src", "srcset"].contains(&name), "{value}");
            assert!(!name.starts_with("on"), "{name}");
            None
        })
        .clean(&clean)
        .to_string();
    assert!(active.iter().all(|tag| !again.contains(&format!("<{tag}>"))), "{clean}");
}

/// Markdown closes what it opens, and its pictures name no host. A table has no text of its own.
pub fn document(input: &[u8]) {
    let text = decode(input);
    let (tokens, is_cut) = markdown::tokens(&text, no_files());
    let depth = tokens.iter().try_fold(0usize, |depth, token| match token {
        Token::Open(element) => {
            let element = serde_json::to_value(element).expect("it is plain data");
            assert!(element["src"].as_str().is_none_or(|it| it.starts_with("data:")));
            Some(depth + 1)
        }
        Token::Text(_) => Some(depth),
        Token::Close => depth.checked_sub(1),
    });
    assert!(depth == Some(0) || is_cut);

    for is_cut in [false, true] {
        let cells = table::rows(&text, is_cut).0.concat().concat();
        let mut rest = text.chars();
        assert!(cells.chars().all(|shown| rest.any(|it| it == shown)));
    }
}
