//! YAML as a tree in which every scalar keeps its spelling, and every node its place in the file.

use std::borrow::Cow;

use watchpot_model::did_you_mean;

#[derive(Clone, Debug)]
pub struct Node<'a> {
    pub at: Position,
    pub value: Value<'a>,
}

#[derive(Clone, Debug)]
pub enum Value<'a> {
    Text(Cow<'a, str>),
    /// Nothing, `null` or `~`. Where text is expected, it is that spelling.
    Null(&'static str),
    List(Box<[Node<'a>]>),
    Map(Box<[(Node<'a>, Node<'a>)]>),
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
}
