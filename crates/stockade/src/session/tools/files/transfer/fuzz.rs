//! A target for `fuzz/run`.

use std::fs::{self, File};
use std::path::Component;

use super::archive::{Content, members};

/// Each member lies in the archive's folder and under folders alone, and its bytes in the archive.
pub fn archive(input: &[u8]) {
    let mut input = input.to_vec();
    // No change would get past a header's checksum.
    for block in input.chunks_exact_mut(512).filter(|it| it[257..].starts_with(b"ustar")) {
        block[148..156].fill(b' ');
        let sum: u32 = block.iter().map(|&byte| u32::from(byte)).sum();
        block[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    let path = std::env::temp_dir().join(format!("stockade-fuzz-{}.tar", std::process::id()));
    let file = fs::write(&path, &input).and_then(|()| File::open(&path));
    let size = input.len() as u64;
    let all = members(&file.expect("the temp folder is writable"), size).unwrap_or_default();
    for member in &all {
        assert!(member.path.components().all(|it| matches!(it, Component::Normal(_))));
        assert!(member.path.file_name().is_some() && member.mode <= 0o777);
        let below = all.iter().filter(|it| it.path.starts_with(&member.path)).count();
        match member.content {
            Content::Folder => {}
            Content::File { start, length } => assert!(below == 1 && start + length <= size),
            Content::Symlink(_) => assert_eq!(below, 1),
        }
    }
}
