//! Carries the allowed changes from one config into another, leaving the rest of its text alone.

use std::collections::{BTreeMap, BTreeSet};

use super::{Config, Key, Setting, Value, render};

pub(crate) struct Merged {
    pub text: Vec<u8>,
    /// The keys whose changes were not allowed.
    pub dropped: Vec<Key>,
}

/// Applies the changes from `base` to `changed` onto `target`, which may have moved on from `base`
/// and may hold credentials that `base` lacks. `allowed` is asked about each value that came, and
/// with `None` about each key that lost one. It gives nothing if the result is past a limit.
pub(crate) fn merge(
    base: &Config,
    changed: &Config,
    target: &Config,
    allowed: impl Fn(&Key, Option<&Value>) -> bool,
) -> Option<Merged> {
    let (before, after, present) = (by_key(base), by_key(changed), by_key(target));
    let (mut removed, mut added, mut dropped) =
        (Vec::<&Setting>::new(), Vec::<&Setting>::new(), Vec::<Key>::new());
    for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let [before, after, present] =
            [&before, &after, &present].map(|all| all.get(key).map_or(&[][..], Vec::as_slice));
        let (gone, new) = (missing_from(after, before), missing_from(before, after));
        if !(gone.is_empty() || allowed(key, None))
            || !new.iter().all(|new| allowed(key, Some(&new.value)))
        {
            dropped.push((*key).clone());
            continue;
        }
        let [was, is] = [before, present]
            .map(|all| all.iter().filter_map(|one| one.redacted()).collect::<Vec<_>>());
        // Where both sides set a key that has one value, the host's stands.
        if was != is && !matches!(&*key.name, "fetch" | "push") {
            continue;
        }
        let gone: BTreeSet<_> = gone.iter().map(|gone| &gone.value).collect();
        removed.extend(present.iter().filter(|setting| gone.contains(&setting.value)));
        added.extend(missing_from(present, &new));
    }
    // A remote whose URL has to stay would be useless without its refspecs.
    let kept_urls: Vec<_> =
        dropped.iter().filter(|key| key.name == "url" && !after.contains_key(key)).collect();
    removed.retain(|setting| !kept_urls.iter().any(|url| url.same_section(&setting.key)));
    added.sort_by_key(|setting| setting.span.start);
    Some(Merged { text: Config::parse(target.edited(&removed, &added))?.text, dropped })
}

fn by_key(config: &Config) -> BTreeMap<&Key, Vec<&Setting>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for setting in &config.settings {
        all.entry(&setting.key).or_default().push(setting);
    }
    all
}

/// The `settings` whose values are not among those of `others`.
fn missing_from<'a>(others: &[&Setting], settings: &[&'a Setting]) -> Vec<&'a Setting> {
    let values: BTreeSet<_> = others.iter().map(|other| &other.value).collect();
    settings.iter().copied().filter(|setting| !values.contains(&setting.value)).collect()
}

impl Config {
    fn edited(&self, removed: &[&Setting], added: &[&Setting]) -> Vec<u8> {
        let removed: BTreeSet<_> = removed.iter().map(|setting| setting.span.start).collect();
        // A new value goes after the last setting of its section, so it overrides as it did in the copy.
        let settings = self.settings.iter();
        let last = settings.map(|old| ((&old.key.section, &old.key.subsection), old.span.start));
        let last = BTreeMap::from_iter(last);
        let mut inserted = BTreeMap::<_, Vec<_>>::new();
        for new in added {
            let after = last.get(&(&new.key.section, &new.key.subsection));
            inserted.entry(after).or_default().push(*new);
        }
        let (mut out, mut copied) = (Vec::new(), 0);
        for setting in &self.settings {
            let (span, following) = (&setting.span, inserted.get(&Some(&setting.span.start)));
            if removed.contains(&span.start) {
                out.extend(&self.text[copied..span.start]);
                out.truncate(
                    out.iter().rposition(|byte| !b" \t".contains(byte)).map_or(0, |at| at + 1),
                );
                end_line(&mut out);
                if following.is_none() {
                    self.drop_empty_header(span, &mut out);
                }
            } else {
                out.extend(&self.text[copied..span.end]);
            }
            copied = span.end;
            for new in following.into_iter().flatten() {
                end_line(&mut out);
                new.key.write_setting(&new.value, &mut out);
            }
        }
        out.extend(&self.text[copied..]);
        if let Some(rest) = inserted.get(&None) {
            end_line(&mut out);
            out.extend(render(rest.iter().map(|new| (new.key.clone(), new.value.clone()))));
        }
        out
    }

    /// Takes a header off the end of `out` if the setting at `span` was the last thing under it.
    fn drop_empty_header(&self, span: &std::ops::Range<usize>, out: &mut Vec<u8>) {
        let header =
            self.headers[..self.headers.partition_point(|header| header.start < span.start)].last();
        let line = header
            .map(|header| [b"\n", &self.text[header.clone()], b"\n"].concat())
            .unwrap_or_default();
        if matches!(self.text[span.end..].trim_ascii_start(), [] | [b'[', ..])
            && out.ends_with(&line)
        {
            out.truncate(out.len() + 1 - line.len());
        }
    }
}

/// Makes sure that what is appended starts a line of its own, and continues none.
fn end_line(out: &mut Vec<u8>) {
    if out.last().is_some_and(|&byte| byte != b'\n') {
        out.push(b'\n');
    }
    if out.ends_with(b"\\\n") || out.ends_with(b"\\\r\n") {
        out.push(b'\n');
    }
}
