//! The pictures, style sheets and fonts that a document names, as `data:` URLs.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use ammonia::Url;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

/// Of all that one document names.
const MAX_BYTES: u64 = 24 << 20;
const MAX_FILES: usize = 1000;
/// Style sheets may import each other.
const MAX_DEPTH: usize = 4;

/// How a style sheet names a file.
const CSS_REFERENCES: [(&str, char); 3] = [("url(", ')'), ("@import \"", '"'), ("@import '", '\'')];

type Open = dyn Fn(&str) -> Option<File> + Send;

pub struct References {
    document: String,
    open: Box<Open>,
    bytes_left: u64,
    files_left: usize,
}

fn mime(path: &str) -> Option<String> {
    Some(match &*Path::new(path).extension()?.to_str()?.to_lowercase() {
        "css" => "text/css;charset=utf-8".into(),
        "svg" => "image/svg+xml".into(),
        "jpg" => "image/jpeg".into(),
        kind @ ("avif" | "bmp" | "gif" | "ico" | "jpeg" | "png" | "webp") => {
            format!("image/{kind}")
        }
        kind @ ("otf" | "ttf" | "woff" | "woff2") => format!("font/{kind}"),
        _ => return None,
    })
}

/// The path that `reference` means in the file at `from`. The workspace is the root of one inside it.
fn resolve(from: &str, reference: &str) -> Option<String> {
    let url = Url::from_file_path(Path::new("/").join(from)).ok()?.join(reference).ok()?;
    let path = Some(url).filter(|url| url.scheme() == "file")?.to_file_path().ok()?;
    Some(path.to_str()?.get(usize::from(!from.starts_with('/'))..)?.into())
}

impl References {
    pub fn new(document: &str, open: impl Fn(&str) -> Option<File> + Send + 'static) -> Self {
        let (document, open) = (document.into(), Box::new(open));
        Self { document, open, bytes_left: MAX_BYTES, files_left: MAX_FILES }
    }

    /// `None` for anything that isn't such a file of the workspace, or in the URL itself.
    pub fn data_url(&mut self, reference: &str) -> Option<String> {
        self.embed(&self.document.clone(), reference, MAX_DEPTH)
    }

    fn embed(&mut self, from: &str, reference: &str, depth: usize) -> Option<String> {
        if reference.starts_with("data:") {
            return Some(reference.into());
        }
        let (path, mut bytes) = (resolve(from, reference)?, Vec::new());
        let mime = mime(&path)?;
        self.files_left = self.files_left.checked_sub(1)?;
        let mut file = (self.open)(&path)?;
        self.bytes_left = self.bytes_left.checked_sub(file.metadata().ok()?.len())?;
        file.read_to_end(&mut bytes).ok()?;
        if mime.starts_with("text/css") {
            bytes = self.embed_in_css(&path, super::decode(&bytes), depth.checked_sub(1)?).into();
        }
        Some(format!("data:{mime};base64,{}", BASE64.encode(bytes)))
    }

    /// What this leaves is kept from the network by the frame's content security policy.
    fn embed_in_css(&mut self, path: &str, css: String, depth: usize) -> String {
        CSS_REFERENCES.into_iter().fold(css, |css, (start, end)| {
            let mut pieces = css.split(start);
            let first = pieces.next().unwrap_or_default().to_owned();
            pieces.fold(first, |done, piece| {
                let embedded = piece.split_once(end).and_then(|(named, rest)| {
                    let named = named.trim().trim_matches(['"', '\'']);
                    let url = self.embed(path, named, depth).filter(|url| url != named)?;
                    Some(format!("{url}{end}{rest}"))
                });
                done + start + embedded.as_deref().unwrap_or(piece)
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::resolve;

    #[test]
    fn reference_leads_to_no_host_and_not_above_the_workspace() {
        for (reference, wanted) in [
            ("a%20b.png?v=2#top", Some("out/a b.png")),
            ("../../../etc/a.png", Some("etc/a.png")),
            ("/a.png", Some("a.png")),
            ("//example.test/a.png", None),
            ("https://localhost/a.png", None),
        ] {
            assert_eq!(resolve("out/50% #1.html", reference).as_deref(), wanted, "{reference}");
        }
    }
}
