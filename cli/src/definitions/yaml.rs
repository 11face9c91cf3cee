//! YAML as a tree in which every scalar keeps its spelling, and every node its place in the file.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::{DuplicateKeyPolicy, Location, NonFiniteFloatPolicy, Spanned, UserMessageFormatter};
use watchpot_model::{did_you_mean, limits};

#[derive(Debug)]
pub struct Node<'a> {
    pub at: Position,
    pub value: Value<'a>,
}

#[derive(Debug)]
pub enum Value<'a> {
    Text(Cow<'a, str>),
    /// Nothing, `null` or `~`. Where text is expected, it is that spelling.
    Null(&'a str),
    List(Vec<Node<'a>>),
    Map(Vec<(Node<'a>, Node<'a>)>),
    /// What YAML takes for a number, a boolean or null, until `respell` has looked these bytes up in the file.
    Typed {
        is_null: bool,
        bytes: (u32, u32),
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// A mistake at a place in a file.
#[derive(Debug)]
pub struct Problem {
    pub at: Position,
    pub message: String,
}

pub type Read<T> = Result<T, Problem>;

pub fn parse(source: &str) -> Read<Node<'_>> {
    // The budget grows with the file, so that any honest file fits and a bomb of aliases does not.
    let events = 5_000_000 + 4 * source.len();
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: events,
            max_nodes: events,
            max_aliases: events,
            max_anchors: events,
            max_merge_keys: events,
            max_total_scalar_bytes: limits::DEFINITIONS,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: events },
        // Duplicates are found by spelling, later: to YAML, `1.1` and `1.10` are the same key.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        strict_booleans: true,
        with_snippet: false,
    };
    let mut root: Node =
        serde_saphyr::from_str_with_options(source, options).map_err(|error| explain(source, &error))?;
    root.respell(source);
    Ok(root)
}

/// Puts the slips that cron and shell lines invite in plain words, ahead of the parser's own.
fn explain(source: &str, error: &serde_saphyr::Error) -> Problem {
    let at = error.location().map_or(Position { line: 1, column: 1 }, Position::from);
    let rendered = error.render_with_formatter(&UserMessageFormatter);
    let cause = rendered.rsplit_once(" at line ").map_or(&*rendered, |(cause, _)| cause);
    let lines: Vec<&str> = source.lines().take(at.line as usize).collect();
    let no_break =
        lines.iter().rposition(|line| line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}'));
    let message = match (no_break, lines.last().and_then(|line| line.chars().nth(at.column as usize - 1))) {
        (Some(line), _) => format!("line {} has a no-break space where YAML needs a plain one ({cause})", line + 1),
        (_, Some(first @ ('*' | '@' | '%'))) => format!("a value that starts with `{first}` needs quotes ({cause})"),
        (_, Some(':')) => format!("check the indentation, and put quotes around text that contains `: ` ({cause})"),
        _ => cause.to_owned(),
    };
    Problem { at, message }
}

impl<'a> Node<'a> {
    pub fn problem(&self, message: impl ToString) -> Problem {
        Problem { at: self.at, message: message.to_string() }
    }

    pub fn unknown(&self, what: &str, known: impl IntoIterator<Item = &'a str> + Clone) -> Problem {
        let text = self.text().unwrap_or_default();
        let mut hint = did_you_mean(text, known.clone());
        let known: Vec<&str> = known.into_iter().collect();
        if hint.is_empty() {
            hint = format!("; use one of {}", known.join(", "));
        }
        self.problem(format!("unknown {what} `{text}`{hint}"))
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null(_))
    }

    pub fn text(&self) -> Read<&str> {
        match &self.value {
            Value::Text(text) => Ok(text),
            Value::Null(spelling) => Ok(spelling),
            Value::List(_) => Err(self.problem("expected text, found a list; put it in quotes if it is text")),
            _ => Err(self.problem("expected text, found a map; put it in quotes if it is text")),
        }
    }

    /// The items of a list. Anything else is a list of one.
    pub fn items(&self) -> &[Node<'a>] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// The entries of a map, duplicates included.
    pub fn raw_entries(&self) -> Read<&[(Node<'a>, Node<'a>)]> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            Value::Null(_) => Ok(&[]),
            Value::List(_) => Err(self.problem("expected a map of `key: value`, found a list")),
            _ => Err(self.problem("expected a map of `key: value`, found text")),
        }
    }

    pub fn entries(&self) -> Read<&[(Node<'a>, Node<'a>)]> {
        let (entries, mut seen) = (self.raw_entries()?, foldhash::HashSet::default());
        for (key, _) in entries {
            if !seen.insert(key.text()?) {
                return Err(key.problem(format!("duplicate key `{}`", key.text()?)));
            }
        }
        Ok(entries)
    }

    pub fn entry(&self, name: &str) -> Option<&(Node<'a>, Node<'a>)> {
        self.raw_entries().ok()?.iter().find(|(key, _)| key.text().is_ok_and(|key| key == name))
    }

    pub fn get(&self, name: &str) -> Option<&Node<'a>> {
        self.entry(name).map(|(_, value)| value)
    }

    fn respell(&mut self, source: &'a str) {
        match &mut self.value {
            &mut Value::Typed { is_null, bytes: (start, length) } => {
                let spelling = source.get(start as usize..(start + length) as usize).unwrap_or_default();
                self.value = match spelling {
                    "~" | "null" | "Null" | "NULL" if is_null => Value::Null(spelling),
                    _ if is_null => Value::Null(""),
                    _ => Value::Text(spelling.into()),
                };
            }
            Value::List(items) => items.iter_mut().for_each(|item| item.respell(source)),
            Value::Map(entries) => {
                entries.iter_mut().flat_map(|(key, value)| [key, value]).for_each(|node| node.respell(source))
            }
            Value::Text(_) | Value::Null(_) => {}
        }
    }
}

impl From<Location> for Position {
    fn from(location: Location) -> Position {
        Position { line: location.line().max(1) as u32, column: location.column().max(1) as u32 }
    }
}

impl<'de> Deserialize<'de> for Node<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Node<'de>, D::Error> {
        let Spanned { mut value, defined, .. } = Spanned::<Value>::deserialize(deserializer)?;
        if let Value::Typed { bytes, .. } = &mut value {
            let span = defined.span();
            *bytes = (span.byte_offset().unwrap_or(0) as u32, span.byte_len().unwrap_or(0) as u32);
        }
        Ok(Node { at: defined.into(), value })
    }
}

impl<'de> Deserialize<'de> for Value<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Value<'de>, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! visit_typed {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, _: $type) -> Result<Value<'de>, E> {
            Ok(Value::Typed { is_null: false, bytes: (0, 0) })
        }
    )*};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text, a list or a map")
    }

    visit_typed!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128), visit_f64(f64));

    fn visit_unit<E>(self) -> Result<Value<'de>, E> {
        Ok(Value::Typed { is_null: true, bytes: (0, 0) })
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Value<'de>, E> {
        Ok(Value::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value<'de>, E> {
        Ok(Value::Text(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value<'de>, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value<'de>, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Value::Map)
    }
}
