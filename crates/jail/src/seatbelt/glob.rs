//! Turns paths and the user's globs into Seatbelt's regular expressions, which work on bytes.

/// Any number of folders, after a path and before a slash.
pub const FOLDERS: &[u8] = b"(/[^/]*)*";

/// After a path: it, and all under it.
pub const AND_BELOW: &[u8] = b"(/|$)";

/// Matches these bytes alone.
pub fn exactly(bytes: &[u8]) -> Vec<u8> {
    let escaped = |&byte: &u8| br"\^$.|?*+()[]{}".contains(&byte).then_some(b'\\');
    bytes.iter().flat_map(|byte| escaped(byte).into_iter().chain([*byte])).collect()
}

/// Matches what `glob` does. Where the two languages differ it matches more, and its groups are
/// balanced even if the glob's are not.
pub fn matching(glob: &[u8]) -> Vec<u8> {
    let (mut pattern, mut rest, mut depth) = (Vec::new(), glob, 0);
    while let Some((&first, after)) = rest.split_first() {
        let (piece, after): (Vec<u8>, _) = match (first, after) {
            (b'/', [b'*', b'*', b'/', ..]) => (FOLDERS.into(), &after[2..]),
            (b'\\', [escaped, after @ ..]) => (exactly(&[*escaped]), after),
            (b'*', _) => (b"[^/]*".into(), after),
            (b'?', _) => (b"[^/]".into(), after),
            (b'[', _) => class(after).unwrap_or((exactly(b"["), after)),
            (b'{', _) => {
                depth += 1;
                (b"(".into(), after)
            }
            (b',', _) if depth > 0 => (b"|".into(), after),
            (b'}', _) if depth > 0 => {
                depth -= 1;
                (b")".into(), after)
            }
            _ => (exactly(&[first]), after),
        };
        pattern.extend(piece);
        rest = after;
    }
    pattern.extend(b")".repeat(depth));
    pattern
}

/// The class whose `[` has just been read, and what follows it.
fn class(glob: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let is_negated = matches!(glob.first(), Some(b'!' | b'^'));
    let glob = &glob[is_negated.into()..];
    // A `]` that comes first is a member.
    let end = 1 + glob.get(1..)?.iter().position(|&byte| byte == b']')?;
    let (members, after) = (&glob[..end], &glob[end + 1..]);
    let is_range = |at: usize| {
        let ends = at.checked_sub(1).map(|before| members[before]).zip(members.get(at + 1));
        ends.is_some_and(|(low, &high)| low.is_ascii_alphanumeric() && low <= high)
    };
    let is_plain = members.iter().enumerate().all(|(at, &byte)| {
        byte.is_ascii_alphanumeric() || b"._".contains(&byte) || byte == b'-' && is_range(at)
    });
    let opening: &[u8] = if is_negated { b"[^" } else { b"[" };
    Some((if is_plain { [opening, members, b"]"].concat() } else { b"[^/]".into() }, after))
}
