//! A command's page with its styles and pictures, and nothing that runs or names another host.
//!
//! The page shows it in a frame with no scripts and no network. That alone would not do: no content
//! security policy stops the look-ups and connections that a browser makes ahead of time.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::{self, Read};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::references::References;

/// Parsing takes quadratic time where elements are nested without end.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Beside the sanitiser's own list.
const TAGS: &str = "address audio big button fieldset font input label legend link main meter optgroup \
    option picture progress section select style textarea tfoot video x-body x-html \
    circle clipPath defs ellipse g image line linearGradient marker mask path pattern polygon polyline \
    radialGradient rect stop svg symbol text textPath tspan use";
/// These go with their content.
const REMOVED: &str = "iframe metadata noembed noframes noscript script template title";
const ATTRIBUTES: &str = "align bgcolor border cellpadding cellspacing checked class color colspan dir \
    disabled face for height hidden href id lang max media min name nowrap open placeholder rel role \
    rowspan selected size span src style title type valign value width \
    clip-path cx cy d dominant-baseline dx dy gradientTransform gradientUnits markerHeight markerWidth \
    mask offset opacity orient patternUnits points preserveAspectRatio r refX refY rx ry transform \
    viewBox x x1 x2 y y1 y2";
const ATTRIBUTE_PREFIXES: &str = "aria- data- fill font- marker- stop- stroke text-";

/// The sanitiser reads a fragment, in which these tags would be lost with the classes that style
/// sheets select by. So they pass through it under other names.
const OUTER_TAGS: [(&str, &str); 4] =
    [("<body", "<x-body"), ("<BODY", "<x-body"), ("<html", "<x-html"), ("<HTML", "<x-html")];

fn words(list: &str) -> HashSet<&str> {
    list.split(' ').collect()
}

/// A link stays one, so that it keeps its styles, but it leads only to a place in the page.
fn link(target: &str) -> String {
    let place = target.strip_prefix('#').unwrap_or("another-page");
    format!("about:srcdoc#{place}")
}

struct Timed<'a>(&'a [u8], Instant);

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.1.elapsed() < TIMEOUT {
            true => self.0.read(buffer),
            false => Err(io::Error::other("it takes too long to parse; download it")),
        }
    }
}

pub fn sanitized(text: &str, references: References) -> io::Result<String> {
    let (references, mut sanitiser) = (Mutex::new(references), ammonia::Builder::default());
    sanitiser
        .add_tags(words(TAGS))
        .clean_content_tags(words(REMOVED))
        .generic_attributes(words(ATTRIBUTES))
        .generic_attribute_prefixes(words(ATTRIBUTE_PREFIXES))
        .add_url_schemes(["data"])
        .link_rel(None)
        .attribute_filter(move |tag, attribute, value| match (tag, attribute) {
            ("a" | "area", "href") => Some(link(value).into()),
            ("img", "src") | ("link" | "image", "href") => {
                references.lock().ok()?.data_url(value).map(Cow::Owned)
            }
            (_, "href") => value.starts_with('#').then_some(value.into()),
            (_, "src" | "cite") => None,
            _ => Some(value.into()),
        });
    let renamed =
        OUTER_TAGS.iter().fold(text.to_owned(), |text, (own, other)| text.replace(own, other));
    let clean = sanitiser.clean_from_reader(Timed(renamed.as_bytes(), Instant::now()))?.to_string();
    Ok(OUTER_TAGS.iter().fold(clean, |text, (own, other)| text.replace(other, own)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_element_keeps_an_address_or_a_handler() {
        let tags = "a area audio base body embed form frame iframe image img input link meta object q \
            script source svg><a svg><image svg><use track video";
        let attributes = "action background cite content data formaction href imagesrcset onclick ping \
            poster src srcdoc srcset xlink:href";
        for (tag, address) in words(tags)
            .iter()
            .flat_map(|tag| [(tag, "http://far.test/a.png"), (tag, "//far.test/a.css")])
        {
            let all = String::from_iter(
                words(attributes).iter().map(|name| format!(" {name}='{address}'")),
            );
            let page = format!("<p>kept</p><{tag} rel=preconnect{all}>");
            let clean = sanitized(&page, References::new("a.html", |_| None)).unwrap();
            assert!(clean.contains("kept") && !clean.contains("far.test"), "{clean}");
        }
    }
}
