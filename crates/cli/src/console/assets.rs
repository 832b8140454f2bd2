//! The page's files.

use super::http::Response;

macro_rules! page {
    ($name:literal) => {
        include_str!(concat!("../../console/page/", $name))
    };
}

/// One string, since a table of the files would cost every start its relocations.
macro_rules! joined {
    ($($name:literal)*) => {
        concat!($(page!($name), "\0"),*)
    };
}

/// A module comes after those that it uses as it loads.
const MODULES: &str = joined!(
    "dom.js" "words.js" "route.js" "connection.js" "activity.js" "ansi.js" "apply.js" "request.js"
    "card.js" "approvals.js" "artifact.js" "changes.js" "checkpoints.js" "denials.js" "diff.js"
    "file.js" "forks.js" "frame.js" "grants.js" "header.js" "keys.js" "markdown.js"
    "notifications.js" "output.js" "plan.js" "plot.js" "search.js" "sidebar.js" "table.js"
    "timeline.js" "undo.js" "views.js" "main.js"
);

const STYLES: &str = joined!(
    "style/base.css" "style/approvals.css" "style/artifact.css" "style/changes.css"
    "style/denials.css" "style/header.css" "style/sidebar.css" "style/timeline.css"
);

pub fn find(path: &str) -> Option<Response> {
    Some(match path {
        "" => Response::new(200, "text/html", page!("index.html")),
        "style.css" => Response::new(200, "text/css", STYLES.replace('\0', "")),
        "main.js" => {
            let script: String = MODULES.split_terminator('\0').map(enclosed).collect();
            Response::new(200, "text/javascript", script)
        }
        _ => return None,
    })
}

/// A module as a function whose exports the others can see. Fetching each by itself would take
/// most of the first page's time. An import must fit one line, and no two exports share a name.
fn enclosed(module: &str) -> String {
    const KEYWORDS: [&str; 4] = ["async", "class", "const", "function"];
    let (mut body, mut names) = (String::new(), Vec::new());
    for line in module.lines().filter(|line| !line.starts_with("import ")) {
        let exported = line.strip_prefix("export ");
        names
            .extend(exported.and_then(|it| it.split([' ', '(']).find(|it| !KEYWORDS.contains(it))));
        body.extend([exported.unwrap_or(line), "\n"]);
    }
    let names = names.join(", ");
    format!("const {{ {names} }} = (() => {{\n{body}return {{ {names} }};\n}})();\n")
}
