//! Builds a file's tree from the events of the YAML parser, with its aliases and merges resolved.

use foldhash::{HashMap, HashSet};
use granit_parser::{Event, Marker, Parser, ScalarStyle, ScanError, StrInput};

use super::yaml::{Node, Position, Problem, Read, Value};

const MERGE: &str = "<<";
const NULLS: [&str; 5] = ["", "~", "null", "Null", "NULL"];
/// What `!!` stands for.
const STANDARD_TAGS: &str = "tag:yaml.org,2002:";
/// What an anchor names may be nested this deep, and no definition needs a tenth of it.
const DEPTH: usize = 64;

struct Composer<'a> {
    source: &'a str,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node<'a>>,
    /// The bytes that copies may still take, which is enough for any honest file and not for a bomb of aliases.
    budget: usize,
}

pub fn parse(source: &str) -> Read<Node<'_>> {
    let budget = (64 << 20) + 200 * source.len();
    let mut composer = Composer { source, events: Parser::new_from_str(source), anchors: HashMap::default(), budget };
    let mut root = Node { at: Position { line: 1, column: 1 }, value: Value::Null("") };
    while let Some(event) = composer.events.next() {
        if let Event::DocumentStart { .. } = event.map_err(|error| explain(source, &error))?.0
            && let Some(document) = composer.node()?.filter(|document| !document.is_null())
        {
            if !root.is_null() {
                return Err(document.problem("a file holds one document; remove the `---` above, or split the file"));
            }
            root = document;
        }
    }
    Ok(root)
}

impl<'a> Composer<'a> {
    /// `None` at the end of a list or a map. The parser limits how deep this goes.
    fn node(&mut self) -> Read<Option<Node<'a>>> {
        let Some(event) = self.events.next() else { return Ok(None) };
        let (event, span) = event.map_err(|error| explain(self.source, &error))?;
        let (at, anchor) = (Position::from(&span.start), event.anchor_id());
        let untagged = || {
            let at = span.tag_start.as_ref().map_or(at, Position::from);
            Problem { at, message: "a value that starts with `!` needs quotes".to_owned() }
        };
        let tag = event.tag().map(|tag| tag.suffix_in_namespace(STANDARD_TAGS).ok_or_else(untagged)).transpose()?;
        let is_text = tag.is_some_and(|tag| tag == "str");
        let value = match event {
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } if !is_text => {
                let spelling = if span.is_empty() { "" } else { &value };
                NULLS.into_iter().find(|&null| null == spelling).map_or(Value::Text(value), Value::Null)
            }
            Event::Scalar { value, .. } => Value::Text(value),
            Event::SequenceStart { .. } => {
                Value::List(std::iter::from_fn(|| self.node().transpose()).collect::<Read<_>>()?)
            }
            Event::MappingStart { .. } => Value::Map(self.entries()?),
            Event::Alias { anchor_id, .. } => {
                let inside = || Problem { at, message: "an alias can't stand inside what it names".to_owned() };
                return copy(self.anchors.get(&anchor_id).ok_or_else(inside)?, at, &mut self.budget).map(Some);
            }
            _ => return Ok(None),
        };
        let node = Node { at, value };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, copy(&node, at, &mut self.budget)?);
        }
        Ok(Some(node))
    }

    /// A map's own keys go before merged ones, and those of an earlier merge before those of a later.
    fn entries(&mut self) -> Read<Box<[(Node<'a>, Node<'a>)]>> {
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        loop {
            let next = self.events.peek().transpose().map_err(|error| explain(self.source, &error))?;
            let is_merge =
                matches!(next.and_then(|(event, _)| event.scalar()), Some((MERGE, ScalarStyle::Plain { .. })));
            let Some(key) = self.node()? else { break };
            let value = self.node()?.expect("the parser gives each key a value");
            if is_merge { merged.push(value) } else { entries.push((key, value)) }
        }
        if !merged.is_empty() {
            let mut known: HashSet<&str> = entries.iter().filter_map(|(key, _)| key.text().ok()).collect();
            let mut new = Vec::new();
            for map in merged.iter().flat_map(Node::items) {
                let own = map.entries()?.iter();
                new.extend(own.filter(|(key, _)| key.text().is_ok_and(|key| known.insert(key))).cloned());
            }
            entries.extend(new);
        }
        Ok(entries.into())
    }
}

fn copy<'a>(node: &Node<'a>, at: Position, budget: &mut usize) -> Read<Node<'a>> {
    let left = weigh(node, DEPTH).and_then(|bytes| budget.checked_sub(bytes));
    *budget =
        left.ok_or_else(|| Problem { at, message: "the aliases repeat too much, or nest too deep".to_owned() })?;
    Ok(node.clone())
}

/// `None` if it is nested more than `depth` deep.
fn weigh(node: &Node, depth: usize) -> Option<usize> {
    let below = |child| weigh(child, depth.checked_sub(1)?);
    let contents: Option<usize> = match &node.value {
        Value::Text(text) => Some(text.len()),
        Value::Null(_) => Some(0),
        Value::List(items) => items.iter().map(below).sum(),
        Value::Map(entries) => entries.iter().flat_map(|(key, value)| [key, value]).map(below).sum(),
    };
    Some(size_of::<Node>() + contents?)
}

/// Puts the slips that cron and shell lines invite in plain words, ahead of the parser's own.
fn explain(source: &str, error: &ScanError) -> Problem {
    let (at, cause) = (Position::from(error.marker()), error.info());
    let lines: Vec<&str> = source.lines().take(at.line as usize).collect();
    let no_break =
        lines.iter().rposition(|line| line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}'));
    let message = match (no_break, lines.last().and_then(|line| line.chars().nth(at.column as usize - 1))) {
        (Some(line), _) => format!("line {} has a no-break space where YAML needs a plain one ({cause})", line + 1),
        (_, Some(first @ ('*' | '@' | '%'))) => format!("a value that starts with `{first}` needs quotes ({cause})"),
        (_, Some(':')) => format!("check the indentation, and put quotes around text that contains `: ` ({cause})"),
        _ => cause,
    };
    Problem { at, message }
}

impl From<&Marker> for Position {
    fn from(marker: &Marker) -> Position {
        Position { line: marker.line().max(1) as u32, column: marker.col() as u32 + 1 }
    }
}
