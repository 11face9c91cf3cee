//! What is wrong with a set of definitions, and where.

/// A mistake in one task, alert rule, zombie policy or group.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Mistake {
    pub section: Section,
    pub index: usize,
    pub place: Place,
    pub message: String,
}

/// A list of [`Definitions`](crate::Definitions).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Tasks,
    Alerts,
    Zombies,
    Groups,
}

impl std::fmt::Display for Section {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The part of it that is at fault. Whoever read the file turns this into a line and column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// Its name or, if it has none, all of it.
    Name,
    Key(&'static str),
    /// An item of a list.
    Item(&'static str, usize),
    /// An entry of a map.
    Entry(&'static str, String),
}

/// The end of a message about the unknown name `wrong`: a suggestion, or nothing.
pub fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = wrong.to_lowercase();
    let tolerance = (wrong.len() / 3).clamp(1, 4);
    // Names often share a long start or end, and the distance is quadratic in what is left.
    let distance = |name: &str| {
        let name = name.to_lowercase();
        let same = |(a, b): (char, char)| (a == b).then(|| a.len_utf8());
        let start: usize = wrong.chars().zip(name.chars()).map_while(same).sum();
        let (wrong, name) = (&wrong[start..], &name[start..]);
        let end: usize = wrong.chars().rev().zip(name.chars().rev()).map_while(same).sum();
        strsim::osa_distance(&wrong[..wrong.len() - end], &name[..name.len() - end])
    };
    (known.into_iter())
        .filter(|name| name.len().abs_diff(wrong.len()) <= tolerance)
        .map(|name| (distance(name), name))
        .min_by_key(|&(distance, _)| distance)
        .filter(|&(distance, _)| distance <= tolerance)
        .map_or_else(String::new, |(_, name)| format!("; did you mean `{name}`?"))
}
