//! What program makes a call. A command can lie about that, so it only ever decides between
//! refusing a write at once and judging its bytes later.

fn read(thread: u32, name: &str) -> Vec<u8> {
    std::fs::read(format!("/proc/{thread}/{name}")).unwrap_or_default()
}

/// Whether it is a program that checks files out.
pub(crate) fn is_version_control(thread: u32) -> bool {
    let program = std::fs::read_link(format!("/proc/{thread}/exe")).unwrap_or_default();
    let name = program.file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(b"git") || matches!(name, b"jj" | b"gix")
}

/// Whether it copies whole trees.
pub(crate) fn is_copier(thread: u32) -> bool {
    matches!(read(thread, "comm").trim_ascii(), b"cp" | b"mv" | b"rsync" | b"tar")
}

/// Whether it is git, storing the objects that another repository has sent.
pub(crate) fn is_receiving_objects(thread: u32) -> bool {
    let arguments = read(thread, "cmdline");
    let mut words = arguments.split(|&byte| byte == 0).skip(1);
    words.find(|word| word.first().is_some_and(u8::is_ascii_lowercase)) == Some(b"unpack-objects")
}

/// The paths that it was given, if it is a `git add` that takes new files.
pub(crate) fn added_paths(thread: u32) -> Option<Vec<String>> {
    let arguments = String::from_utf8_lossy(&read(thread, "cmdline")).into_owned();
    let mut words =
        arguments.split_terminator('\0').skip_while(|word| !matches!(*word, "add" | "stage"));
    words.next()?;
    let (flags, paths): (Vec<_>, Vec<_>) =
        words.map(String::from).partition(|it| it.starts_with('-'));
    (!flags.iter().any(|flag| flag == "-u" || flag == "--update")).then_some(paths)
}
