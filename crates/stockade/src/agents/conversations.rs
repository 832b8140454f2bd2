//! Copies this project's earlier conversations and memory, and no other project's.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use rustix::fs::OFlags;
use stockade_fs::{FileKind, Folder, Stamp};
use stockade_policy::protected_paths::fits;
use stockade_policy::{Conversations, Kind, within};

use super::copies::{Copied, Copies};
use super::folders::KeptFolder;
use super::hooks;
use super::notes::Notes;
use super::sources::Sources;
use super::tokens::without_tokens;

const RECORD: &str = "conversations.json";
/// So much is copied before the agent starts, the newest first. The rest follows while it runs.
const BYTES_AT_START: u64 = 16 << 20;
const FILES_AT_START: usize = 200;
/// A transcript names its folder within this many bytes.
const HEAD_BYTES: [u64; 2] = [2 << 10, 1 << 20];
/// Claude Code cuts a longer name, and adds a hash.
const MAX_NAME: usize = 200;

/// Copies older conversations until it is dropped. The next run takes up what is left.
pub struct Backlog {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        drop(self.thread.take().map(JoinHandle::join));
    }
}

fn scrubbed(bytes: Vec<u8>, _: &mut Notes) -> Copied {
    Copied { bytes: without_tokens(&bytes).unwrap_or(bytes), is_derived: false }
}

/// `arguments` may name a conversation to resume, which then can't wait.
pub fn update(
    folder: KeptFolder,
    sources: &Sources<'_>,
    arguments: &str,
    notes: &mut Notes,
) -> io::Result<Option<Backlog>> {
    let Some(layout) = folder.preset.conversations else { return Ok(None) };
    let mut copies = Copies::open(&folder, RECORD)?;
    let (Conversations::ByProjectName(top)
    | Conversations::ByFirstLine(top)
    | Conversations::ByMarker(top, _)) = layout;
    let sources = &sources.with_history(&folder.users.join(top));
    let found = find(layout, &folder, sources, &mut copies);
    let found = found.iter().flat_map(|top| sources.files(&folder.users.join(top), notes));
    let mut files = Vec::from_iter(found.filter_map(|(named, real)| {
        Some((named.strip_prefix(&folder.users).ok()?.to_owned(), Stamp::at(&real)?, real))
    }));
    let names = BTreeSet::from_iter(files.iter().map(|it| it.0.to_string_lossy().into_owned()));
    copies.keep_only(&folder, &names, notes);
    files.sort_by_key(|(_, stamp, _)| std::cmp::Reverse(stamp.modified));

    let ids = Vec::from_iter(arguments.split([' ', '=']).filter(|word| word.len() >= 32));
    let (mut bytes, mut count, mut later) = (0, 0, Vec::new());
    for (name, stamp, real) in files {
        let text = name.to_string_lossy();
        let can_wait = !copies.has(&name)
            && !text.contains("/memory/")
            && !text.contains("/.")
            && !ids.iter().any(|id| text.contains(id));
        if can_wait && (bytes > BYTES_AT_START || count >= FILES_AT_START) {
            later.push((name, real));
            continue;
        }
        (bytes, count) = if can_wait { (bytes + stamp.size, count + 1) } else { (bytes, count) };
        copies.update(&folder, (&name, &real), notes, scrubbed);
    }
    // Another run of the agent has its index open.
    if let Some(index) = folder.preset.index.filter(|_| !hooks::is_in_use(sources.policy))
        && copies.take_additions()
    {
        let parent = Folder::open(&folder.kept)?;
        for (name, _) in stockade_fs::list(&folder.kept)? {
            if fits(index, name.as_encoded_bytes()) {
                drop(parent.remove(&name));
            }
        }
    }
    copies.save()?;
    if later.is_empty() {
        return Ok(None);
    }
    let stop = Arc::new(AtomicBool::new(false));
    let is_stopped = stop.clone();
    let work = move || drop(copy_later(&folder, &later, &is_stopped));
    let thread = stockade_jail::with_signals_blocked(|| std::thread::Builder::new().spawn(work))?;
    Ok(Some(Backlog { stop, thread: Some(thread) }))
}

/// It lets go of the record now and then, so that another run can start.
fn copy_later(
    folder: &KeptFolder,
    files: &[(PathBuf, PathBuf)],
    stop: &AtomicBool,
) -> io::Result<()> {
    let (mut notes, mut files) = (Notes::new("", &folder.users), files.iter().peekable());
    while files.peek().is_some() && !stop.load(Ordering::Relaxed) {
        let mut copies = Copies::open(folder, RECORD)?;
        for (name, real) in files.by_ref().take(50).take_while(|_| !stop.load(Ordering::Relaxed)) {
            copies.update(folder, (name, real), &mut notes, scrubbed);
        }
        copies.save()?;
    }
    Ok(())
}

/// This project's files and folders, by their paths in the user's folder.
fn find(
    layout: Conversations,
    folder: &KeptFolder,
    sources: &Sources<'_>,
    copies: &mut Copies,
) -> Vec<PathBuf> {
    let places = &sources.policy.places;
    let real = |path: &Path| sources.host.locate(&folder.users.join(path)).real;
    let children = |path: &Path| {
        let entries = stockade_fs::list(&real(path)).unwrap_or_default();
        Vec::from_iter(entries.into_iter().map(|(name, _)| path.join(name)))
    };
    let is_ours = |file: &Path| {
        let project = sources.host.locate(&project_of(&real(file))?);
        Some(within(&project.real, &places.workspace))
    };
    let mut found = Vec::new();
    match layout {
        Conversations::ByMarker(top, marker) => {
            found = children(top.as_ref());
            found.retain(|it| !copies.is_foreign(&it.join(marker), || is_ours(&it.join(marker))));
        }
        Conversations::ByFirstLine(top) => stockade_fs::walk(&real(top.as_ref()), |path, kind| {
            let file = Path::new(top).join(stockade_fs::as_path(path));
            if kind == FileKind::File && !copies.is_foreign(&file, || is_ours(&file)) {
                found.push(file);
            }
            true
        }),
        // `/a/b-c` and `/a/b/c` get the same name, so the transcripts say whose a folder is.
        Conversations::ByProjectName(top) => {
            let own = project_name(places.origin());
            let shared = Some(project_name(&sources.main_work_tree)).filter(|it| *it != own);
            found.extend(shared.map(|name| Path::new(top).join(name).join("memory")));
            for project in children(top.as_ref()) {
                let name = project.file_name().unwrap_or_default().to_string_lossy();
                let Some(rest) = name
                    .strip_prefix(&own)
                    .filter(|it| it.is_empty() || it.starts_with('-') || own.len() == MAX_NAME)
                else {
                    continue;
                };
                if sources.host.locate(&folder.users.join(&project)).kind != Some(Kind::Folder) {
                    continue;
                }
                let (transcripts, others): (Vec<_>, Vec<_>) = children(&project)
                    .into_iter()
                    .partition(|it| it.extension().is_some_and(|it| it == "jsonl"));
                let is_exact = rest.is_empty();
                let (foreign, ours): (BTreeSet<_>, BTreeSet<_>) =
                    transcripts.into_iter().partition(|file| {
                        copies.is_foreign(file, || is_ours(file).or(is_exact.then_some(true)))
                    });
                let has_memory = is_exact && (foreign.is_empty() || !ours.is_empty())
                    || foreign.is_empty() && !ours.is_empty();
                found.extend(others.into_iter().filter(|it| {
                    let transcript = it.with_extension("jsonl");
                    ours.contains(&transcript) || has_memory && !foreign.contains(&transcript)
                }));
                found.extend(ours);
            }
        }
    }
    found
}

fn project_name(folder: &Path) -> String {
    let plain =
        |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).unwrap_or(b'-');
    folder
        .to_string_lossy()
        .encode_utf16()
        .take(MAX_NAME)
        .map(|unit| char::from(plain(unit)))
        .collect()
}

/// The folder that a file begins by naming: as JSON's `cwd`, as YAML's, or as its whole text.
fn project_of(file: &Path) -> Option<PathBuf> {
    HEAD_BYTES.into_iter().find_map(|most| {
        let mut head = Vec::new();
        stockade_fs::open(file, OFlags::RDONLY).ok()?.0.take(most).read_to_end(&mut head).ok()?;
        let head = String::from_utf8_lossy(&head);
        let path = match head.split_once("\"cwd\":") {
            Some((_, rest)) => serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()?,
            None => {
                let yaml = head.lines().find_map(|line| line.strip_prefix("cwd: "));
                PathBuf::from(yaml.unwrap_or(&head).trim().trim_matches(['"', '\'']))
            }
        };
        path.is_absolute().then_some(path)
    })
}
