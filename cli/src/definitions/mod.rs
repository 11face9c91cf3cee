//! Reads a PATH of definition files into a checked graph. Every mistake is given its file, line and column.

/// Runs the arm that a key names, unless its value is null. Any other key is a mistake.
macro_rules! read_key {
    ($key:expr, $value:expr, { $($name:literal => $read:expr,)* }) => {
        match $key.text()? {
            $($name)|* if $value.is_null() => {}
            $($name => $read,)*
            _ => return Err($key.unknown("key", [$($name),*])),
        }
    };
}

mod files;
mod groups;
mod keys;
mod parse;
mod rules;
#[cfg(test)]
mod tests;
mod yaml;

use std::path::{Path, PathBuf};

use watchpot_model::{
    Definitions, Graph, Mistake, Place, Section, Task,
    group::{Actuator, Processes},
};

use self::{
    files::Source,
    yaml::{Node, Problem, Read},
};
use crate::Usage;

const SECTIONS: [&str; 6] = ["defaults", "pools", "tasks", "alerts", "zombies", "groups"];

pub struct Project {
    pub graph: Graph,
    /// What tasks' folders are relative to.
    pub folder: PathBuf,
}

/// Where a task, a rule or a group was written.
struct Origin<'a> {
    source: &'a Source,
    name: &'a Node<'a>,
    keys: &'a Node<'a>,
    defaults: Option<&'a Node<'a>>,
}

#[derive(Default)]
struct Reader<'a> {
    definitions: Definitions,
    /// For each [`Section`].
    origins: [Vec<Origin<'a>>; 4],
}

pub fn load(path: &Path) -> Result<Project, Usage> {
    let (folder, sources) = files::read(path).map_err(|error| Usage(format!("{error:#}")))?;
    let trees =
        sources.iter().map(|source| parse::parse(&source.text).map_err(|problem| Usage(source.describe(&problem))));
    let trees: Vec<Node> = trees.collect::<Result<_, _>>()?;

    let mut reader = Reader::default();
    for (source, tree) in sources.iter().zip(&trees) {
        reader.read(source, tree).map_err(|problem| Usage(source.describe(&problem)))?;
    }
    let Reader { definitions, origins } = reader;
    let graph = Graph::new(definitions).map_err(|mistakes| {
        let described: Vec<String> = mistakes
            .into_iter()
            .map(|mistake| origins[mistake.section as usize][mistake.index].describe(mistake))
            .collect();
        Usage(described.join("\nerror: "))
    })?;
    Ok(Project { graph, folder })
}

impl<'a> Reader<'a> {
    fn read(&mut self, source: &'a Source, file: &'a Node<'a>) -> Read<()> {
        for (key, _) in file.entries()? {
            // As in a compose file, `x-` keys are a place for anchors.
            if !SECTIONS.contains(&key.text()?) && !key.text()?.starts_with("x-") {
                return Err(key.unknown("key", SECTIONS));
            }
        }
        let entries = |section| file.get(section).map_or(Ok(&[][..]), Node::raw_entries);
        for (name, size) in entries("pools")? {
            if self.definitions.pools.insert(name.text()?.to_owned(), keys::number(size)?).is_some() {
                return Err(name.problem(format!("duplicate pool: `{}` is already defined", name.text()?)));
            }
        }
        for (name, keys) in entries("groups")? {
            let mut group = groups::group(name, keys)?;
            if let Some(Actuator::Processes(Processes { run: Some(_), dir: dir @ None, .. })) = &mut group.actuator {
                dir.clone_from(&source.dir);
            }
            self.definitions.groups.push(group);
            self.origins[Section::Groups as usize].push(Origin { source, name, keys, defaults: None });
        }
        let items = |section| file.get(section).filter(|list| !list.is_null()).map_or(&[][..], Node::items);
        let origin = |rule| Origin { source, name: rule, keys: rule, defaults: None };
        for rule in items("alerts") {
            self.definitions.alerts.push(rules::alert(rule)?);
            self.origins[Section::Alerts as usize].push(origin(rule));
        }
        for policy in items("zombies") {
            self.definitions.zombies.push(rules::zombie_policy(policy)?);
            self.origins[Section::Zombies as usize].push(origin(policy));
        }

        let defaults = file.get("defaults");
        let mut base = Task { dir: source.dir.clone(), ..Task::default() };
        if let Some(defaults) = defaults {
            base = keys::read(base, defaults)?;
        }
        for (name, keys) in entries("tasks")? {
            let mut task = keys::read(Task { name: name.text()?.into(), ..base.clone() }, keys)?;
            keys::drop_inapplicable(&mut task, keys)?;
            self.definitions.tasks.push(task);
            self.origins[Section::Tasks as usize].push(Origin { source, name, keys, defaults });
        }
        Ok(())
    }
}

impl Origin<'_> {
    fn describe(&self, Mistake { place, message, .. }: Mistake) -> String {
        let find = |map: &Node| {
            Some(match &place {
                Place::Name => return None,
                Place::Key(key) => map.get(key)?.at,
                Place::Item(key, index) => {
                    map.get(key)?.items().get(*index).map(|item| item.get("task").unwrap_or(item))?.at
                }
                Place::Entry(key, name) => map.get(key)?.entry(name)?.0.at,
            })
        };
        let at = find(self.keys).or_else(|| find(self.defaults?)).unwrap_or(self.name.at);
        self.source.describe(&Problem { at, message })
    }
}
