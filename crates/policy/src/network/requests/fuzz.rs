//! Targets for `fuzz/run`. Each panics if a parser breaks a promise.

use super::path::{Path, PathPattern};
use super::{RequestLine, RequestPattern};

/// The input is a pattern and a path, on two lines. What a pattern grants it also denies, and a
/// server that resolves the path as a URL, decoded or not, finds nothing that the pattern misses.
pub fn request_path(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let (typed, sent) = input.split_once('\n').unwrap_or(("/**", &input));
    let Ok(path) = Path::parse(sent) else { return };
    let exact = PathPattern::parse(&sent.replace('*', "%2A")).expect("a denial advises it");
    assert!(exact.covers(&path) && exact.denies(&path));
    let Ok(pattern) = PathPattern::parse(typed) else { return };
    assert!(!pattern.covers(&path) || pattern.denies(&path));
    // An escape in a pattern is itself read in several ways, and URL parsers trim spaces.
    if typed.contains('%') || !pattern.covers(&path) || sent.contains(' ') || sent.contains("%20") {
        return;
    }
    let decoded = percent_encoding::percent_decode_str(sent).decode_utf8_lossy();
    let base = url::Url::parse("http://a.test").expect("it is a URL");
    for spelling in [sent, &decoded.replace('%', "%25")] {
        let resolved = base.join(spelling).expect("it is a path");
        assert_eq!(resolved.host_str(), Some("a.test"));
        let found = Path::parse(resolved.path()).expect("it is as clear as before");
        assert!(decoded.contains('@') || pattern.covers(&found), "{typed:?} {sent:?}");
    }
}

/// A rule is read back as it is shown, and the one that a denial advises covers its request.
pub fn request_rule(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Ok(rule) = text.parse::<RequestPattern>() {
        assert_eq!(rule.to_string().parse(), Ok(rule));
    }
    if let Some(request) = text.parse::<RequestLine>().ok().filter(|it| it.readings().is_ok()) {
        let advised: RequestPattern = request.pattern().parse().expect("a denial advises it");
        assert!(advised.covers(&request), "{advised} {request}");
    }
}
