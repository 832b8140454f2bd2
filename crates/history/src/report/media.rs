//! MIME types, and which files a person would open.
//!
//! The general tables take `.ts` for a video and `.rs` for a list of services, so this has its own.

use std::path::Path;

/// Pages and documents.
const DOCUMENTS: &[(&str, &str)] = &[
    ("htm html", "text/html"),
    ("xhtml", "application/xhtml+xml"),
    ("md markdown", "text/markdown"),
    ("pdf", "application/pdf"),
    ("rtf", "application/rtf"),
    ("epub", "application/epub+zip"),
    ("doc", "application/msword"),
    ("xls", "application/vnd.ms-excel"),
    ("ppt", "application/vnd.ms-powerpoint"),
    ("docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
    ("xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    ("pptx", "application/vnd.openxmlformats-officedocument.presentationml.presentation"),
    ("odt", "application/vnd.oasis.opendocument.text"),
    ("ods", "application/vnd.oasis.opendocument.spreadsheet"),
    ("odp", "application/vnd.oasis.opendocument.presentation"),
];

/// Notes, data, images, audio and video.
const OPENED: &[(&str, &str)] = &[
    ("txt", "text/plain"),
    ("ipynb", "application/x-ipynb+json"),
    ("csv", "text/csv"),
    ("tsv", "text/tab-separated-values"),
    ("json", "application/json"),
    ("jsonl ndjson", "application/x-ndjson"),
    ("geojson", "application/geo+json"),
    ("xml", "application/xml"),
    ("parquet", "application/vnd.apache.parquet"),
    ("sqlite sqlite3", "application/vnd.sqlite3"),
    ("zip", "application/zip"),
    ("png", "image/png"),
    ("jpg jpeg", "image/jpeg"),
    ("gif", "image/gif"),
    ("svg", "image/svg+xml"),
    ("webp", "image/webp"),
    ("avif", "image/avif"),
    ("heic", "image/heic"),
    ("bmp", "image/bmp"),
    ("ico", "image/vnd.microsoft.icon"),
    ("tif tiff", "image/tiff"),
    ("mp3", "audio/mpeg"),
    ("wav", "audio/wav"),
    ("flac", "audio/flac"),
    ("oga ogg opus", "audio/ogg"),
    ("m4a", "audio/mp4"),
    ("aac", "audio/aac"),
    ("m4v mp4", "video/mp4"),
    ("webm", "video/webm"),
    ("mov", "video/quicktime"),
    ("mkv", "video/x-matroska"),
    ("avi", "video/x-msvideo"),
    ("mpeg mpg", "video/mpeg"),
    ("ogv", "video/ogg"),
];

/// What programs read.
const OTHERS: &[(&str, &str)] = &[
    ("css", "text/css"),
    ("cjs js mjs", "text/javascript"),
    ("py", "text/x-python"),
    ("sh", "application/x-sh"),
    ("c cc cpp go h hpp java jsx log rb rs ts tsx", "text/plain"),
    ("toml", "application/toml"),
    ("yaml yml", "application/yaml"),
    ("gz tgz", "application/gzip"),
    ("tar", "application/x-tar"),
    ("wasm", "application/wasm"),
];

/// Build tools' files, which only look like documents or data.
const MANIFESTS: &[&str] = &[
    "CMakeLists.txt",
    "composer.json",
    "package-lock.json",
    "package.json",
    "pom.xml",
    "requirements.txt",
    "tsconfig.json",
];

/// What people write, beside the manifests.
const SOURCES: &str = "bash c cc cjs clj cpp cs css dart el erl ex exs go gradle h hpp hs java jl \
    js jsx kt lua m mjs ml nix php pl proto py r rb rs scala scss sh sql svelte swift tf toml ts \
    tsx vue yaml yml zig";

fn has_extension(path: &Path, names: &str) -> bool {
    path.extension().is_some_and(|it| names.split(' ').any(|name| it.eq_ignore_ascii_case(name)))
}

fn find(table: &[(&str, &'static str)], path: &Path) -> Option<&'static str> {
    table.iter().find(|(names, _)| has_extension(path, names)).map(|(_, mime)| *mime)
}

/// A name with no extension is most often a script's or a build file's.
pub(super) fn is_source(path: &Path) -> bool {
    has_extension(path, SOURCES)
        || path.extension().is_none()
        || MANIFESTS.iter().any(|name| path.ends_with(name))
}

pub(super) fn is_document(path: &Path) -> bool {
    find(DOCUMENTS, path).is_some()
}

/// A file's MIME type, and whether a person would open it.
pub(super) fn by_name(path: &Path) -> Option<(&'static str, bool)> {
    let opened = find(DOCUMENTS, path).or_else(|| find(OPENED, path));
    let opened = opened.map(|mime| (mime, !MANIFESTS.iter().any(|name| path.ends_with(name))));
    opened.or_else(|| Some((find(OTHERS, path)?, false)))
}
