//! The page's files, as they are written.

use super::http::Response;

/// A `match` costs the binary no relocations, where a table of the files would.
macro_rules! files {
    ($name:expr, $($file:literal)*) => {
        match $name {
            $($file => include_str!(concat!("../../console/page/", $file)),)*
            _ => return None,
        }
    };
}

pub fn find(path: &str) -> Option<Response> {
    let name = if path.is_empty() { "index.html" } else { path };
    let content = files!(name,
        "index.html" "style.css" "main.js" "activity.js" "ansi.js" "approvals.js" "artifact.js"
        "changes.js" "connection.js" "denials.js" "diff.js" "dom.js" "frame.js" "header.js"
        "keys.js" "markdown.js" "output.js" "plot.js" "route.js" "sidebar.js" "table.js"
        "timeline.js" "undo.js" "words.js"
    );
    let mime = match name.rsplit_once('.')?.1 {
        "html" => "text/html",
        "css" => "text/css",
        _ => "text/javascript",
    };
    Some(Response::new(200, mime, content))
}
