//! CSV and TSV as rows.

use std::collections::HashMap;

/// With the heading.
const MAX_ROWS: usize = 501;
/// Of two that fit as well, the earlier is taken: where there are semicolons, commas are decimal.
const DELIMITERS: [u8; 4] = *b"\t;,|";

fn parse(text: &str, delimiter: u8) -> Vec<Vec<String>> {
    let mut builder = csv::ReaderBuilder::new();
    let reader =
        builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let records = reader.into_records().map_while(Result::ok).take(MAX_ROWS + 1);
    records.map(|record| record.iter().map(Into::into).collect()).collect()
}

/// How many rows have the commonest number of columns, of those with several.
fn fit(rows: &[Vec<String>]) -> usize {
    let is_digits =
        |cell: &String| cell.trim_start_matches('-').bytes().all(|it| it.is_ascii_digit());
    if let [heading, rest @ ..] = rows
        && heading.len() == 1
        && rest.iter().all(|row| row.len() <= 2 && row.iter().all(is_digits))
    {
        // It is one column of numbers with decimal commas.
        return 0;
    }
    let mut counts = HashMap::<usize, usize>::new();
    for row in rows.iter().filter(|row| row.len() > 1) {
        *counts.entry(row.len()).or_default() += 1;
    }
    counts.into_values().max().unwrap_or(0)
}

/// The first rows, and whether there are more. The last line of a text that `is_cut` is left out.
pub fn rows(text: &str, is_cut: bool) -> (Vec<Vec<String>>, bool) {
    // Excel's way to name the delimiter.
    let named = text.split_once('\n').and_then(|(first, rest)| {
        match first.trim_end_matches('\r').as_bytes() {
            [b's', b'e', b'p', b'=', delimiter] => Some(parse(rest, *delimiter)),
            _ => None,
        }
    });
    let tried = DELIMITERS.into_iter().rev().map(|delimiter| parse(text, delimiter));
    let mut rows = named.or_else(|| tried.max_by_key(|rows| fit(rows))).unwrap_or_default();
    let has_more = rows.len() > MAX_ROWS || is_cut && rows.len() > 1;
    rows.truncate(rows.len() - usize::from(has_more));
    (rows, has_more)
}

#[cfg(test)]
mod tests {
    #[test]
    fn delimiter_is_the_one_that_gives_even_rows() {
        for (text, wanted) in [
            ("item;price\r\ntea;1,50\r\n", "item|price/tea|1,50"),
            ("1,5;2,5\n3,5;4,5", "1,5|2,5/3,5|4,5"),
            ("price\n1,5\n-2\n", "price/1,5/-2"),
            ("a,note\n1,x; y\n2,\"z,\n\"\"w\"\"\"\n", "a|note/1|x; y/2|z,\n\"w\""),
            ("Sales; 2026\na,b\n1,2\n", "Sales; 2026/a|b/1|2"),
            ("a\tb, c\n1\t2, 3\n", "a|b, c/1|2, 3"),
            ("sep=,\r\na;b,c\r\n", "a;b|c"),
            ("", ""),
        ] {
            let rows = Vec::from_iter(super::rows(text, false).0.iter().map(|row| row.join("|")));
            assert_eq!(rows.join("/"), wanted, "{text:?}");
        }
    }
}
