//! Reads a Seatbelt profile, and says what it allows. A word outside the vocabulary is a failure.

use regex::bytes::Regex;

use super::vocabulary::{MAX_STRING_BYTES, STRING, check_filter, check_operation};

enum Form {
    Word(String),
    Text(Vec<u8>),
    List(Vec<Form>),
}

enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    Is(String, Vec<u8>),
    Starts(String, Vec<u8>),
    Matches(Regex),
}

struct Rule {
    allows: bool,
    operations: Vec<String>,
    filters: Vec<Filter>,
}

pub struct Profile(Vec<Rule>);

impl Profile {
    pub fn parse(text: &str) -> Self {
        let mut rest = text.strip_prefix("(version 1)").unwrap().as_bytes();
        let forms = forms(&mut rest);
        assert!(rest.is_empty(), "unbalanced: {text}");
        Self(forms.into_iter().map(rule).collect())
    }

    /// `subject` is what a filter of this `kind` looks at, such as a `path` or a `global-name`.
    pub fn allows(&self, operation: &str, kind: &str, subject: impl AsRef<[u8]>) -> bool {
        self.allows_all(operation, &[(kind, subject.as_ref())])
    }

    /// The same for an action that several kinds of filter look at.
    ///
    /// Seatbelt has no manual, and reports differ on whether a rule for one operation outranks a
    /// later wildcard, and a filtered rule a later one with no filter. The answer must not depend on it.
    pub fn allows_all(&self, operation: &str, facts: &[(&str, &[u8])]) -> bool {
        let precision = |name: &String| match name.strip_suffix('*') {
            _ if name == "default" => Some(0),
            Some(start) => operation.starts_with(start).then_some(start.len()),
            None => (name == operation).then_some(usize::MAX),
        };
        let holds =
            |rule: &&Rule| rule.filters.is_empty() || rule.filters.iter().any(|it| it.holds(facts));
        let named = |rule: &Rule| rule.operations.iter().filter_map(precision).max();
        let matching: Vec<_> =
            self.0.iter().filter(|rule| named(rule).is_some()).filter(holds).collect();
        let last = matching.last().unwrap().allows;
        let ranked = matching.iter().max_by_key(|rule| (named(rule), !rule.filters.is_empty()));
        assert_eq!(last, ranked.unwrap().allows, "{operation} depends on how rules are ranked");
        last
    }

    pub fn allows_at(&self, operation: &str, path: impl AsRef<std::path::Path>) -> bool {
        self.allows(operation, "path", path.as_ref().as_os_str().as_encoded_bytes())
    }
}

impl Filter {
    fn holds(&self, facts: &[(&str, &[u8])]) -> bool {
        let fact = |of: &str| facts.iter().find(|(kind, _)| *kind == of).map(|it| it.1);
        match self {
            Self::All(filters) => filters.iter().all(|it| it.holds(facts)),
            Self::Any(filters) => filters.iter().any(|it| it.holds(facts)),
            Self::Not(filter) => !filter.holds(facts),
            Self::Is(of, value) => fact(of) == Some(value),
            Self::Starts(of, value) => fact(of).is_some_and(|it| it.starts_with(value)),
            Self::Matches(regex) => fact("path").is_some_and(|it| regex.is_match(it)),
        }
    }
}

fn rule(form: Form) -> Rule {
    let Form::List(parts) = form else { panic!("a rule is a list") };
    let (mut operations, mut filters) = (Vec::new(), Vec::new());
    for part in parts {
        match part {
            Form::Word(word) => operations.push(word),
            other => filters.push(filter(&other)),
        }
    }
    let verdict = operations.remove(0);
    assert!(verdict == "allow" || verdict == "deny", "{verdict}");
    operations.iter().for_each(|name| check_operation(name));
    Rule { allows: verdict == "allow", operations, filters }
}

fn filter(form: &Form) -> Filter {
    use Form::{List, Text, Word};
    let List(list) = form else { panic!("a filter is a list") };
    let [Word(name), arguments @ ..] = &list[..] else { panic!("a filter has a name") };
    for argument in arguments {
        match argument {
            Word(word) => check_filter(name, word),
            Text(text) if text.len() <= MAX_STRING_BYTES => check_filter(name, STRING),
            Text(_) => panic!("a string of ({name}) is too long"),
            List(_) => assert!(name.starts_with("require-"), "no known profile has ({name} (…))"),
        }
    }
    let kind = |name: &str| name.to_owned();
    match (name.as_str(), arguments) {
        ("require-all", [_, ..]) => Filter::All(arguments.iter().map(filter).collect()),
        ("require-any", [_, ..]) => Filter::Any(arguments.iter().map(filter).collect()),
        ("require-not", [inner]) => Filter::Not(filter(inner).into()),
        ("literal", [Text(path)]) => Filter::Is(kind("path"), path.clone()),
        ("subpath", [Text(path)]) => {
            let below = [path.strip_suffix(b"/").unwrap_or(path), b"/"].concat();
            Filter::Any(vec![
                Filter::Is(kind("path"), path.clone()),
                Filter::Starts(kind("path"), below),
            ])
        }
        ("regex", [Text(pattern)]) => {
            let byte = |&byte: &u8| match byte {
                b' '..=b'~' => char::from(byte).to_string(),
                _ => format!("\\x{byte:02x}"),
            };
            let pattern: String = pattern.iter().map(byte).collect();
            Filter::Matches(Regex::new(&format!("(?s-u){pattern}")).unwrap())
        }
        (_, [Word(_), Text(address)]) => match &address[..] {
            b"*:*" => Filter::Starts(kind(name), Vec::new()),
            b"localhost:*" => Filter::Starts(kind(name), b"localhost:".into()),
            _ if address.starts_with(b"localhost:") => Filter::Is(kind(name), address.clone()),
            _ => panic!("no known profile has the address {}", address.escape_ascii()),
        },
        (_, [Text(value)]) => match name.strip_suffix("-prefix") {
            Some(name) => Filter::Starts(kind(name), value.clone()),
            None => Filter::Is(kind(name), value.clone()),
        },
        _ => Filter::Any(Vec::from_iter(arguments.iter().map(|argument| match argument {
            Word(word) => Filter::Is(kind(name), word.clone().into()),
            _ => panic!("{name} takes words"),
        }))),
    }
}

/// Reads up to a closing parenthesis or the end, as TinyScheme does.
fn forms(rest: &mut &[u8]) -> Vec<Form> {
    let mut all = Vec::new();
    let until = |rest: &mut &[u8], ends: &[u8]| {
        let length = rest.iter().position(|byte| ends.contains(byte)).unwrap();
        rest.split_off(..length).unwrap().to_vec()
    };
    loop {
        match *rest {
            [] | [b')', ..] => return all,
            [b' ' | b'\n', after @ ..] => *rest = after,
            [b';', ..] => drop(until(rest, b"\n")),
            [b'(', after @ ..] => {
                *rest = after;
                all.push(Form::List(forms(rest)));
                *rest = rest.strip_prefix(b")").unwrap();
            }
            [b'#', b'"', after @ ..] => {
                *rest = after;
                all.push(Form::Text(until(rest, b"\"")));
                *rest = &rest[1..];
            }
            [b'"', after @ ..] => {
                *rest = after;
                all.push(Form::Text(text(rest)));
            }
            _ => all.push(Form::Word(String::from_utf8(until(rest, b" \n()\";")).unwrap())),
        }
    }
}

fn text(rest: &mut &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    loop {
        let (byte, after) = match *rest {
            [b'"', after @ ..] => {
                *rest = after;
                return bytes;
            }
            [b'\\', b'x', high, low, after @ ..] => {
                (u8::from_str_radix(str::from_utf8(&[*high, *low]).unwrap(), 16).unwrap(), after)
            }
            [b'\\', byte @ (b'"' | b'\\'), after @ ..] => (*byte, after),
            [] | [b'\\', ..] => panic!("a broken string"),
            [byte, after @ ..] => (*byte, after),
        };
        bytes.push(byte);
        *rest = after;
    }
}
