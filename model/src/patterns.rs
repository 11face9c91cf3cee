use globset::{Glob, GlobSet};

/// Names and globs that are kept, to be matched against tasks that may come later. None matches every task.
#[derive(Clone, Debug, Default)]
pub struct Patterns(GlobSet);

impl Patterns {
    pub fn new(patterns: &[String]) -> Result<Patterns, String> {
        let globs: Result<Vec<Glob>, _> = patterns.iter().map(|pattern| Glob::new(pattern)).collect();
        globs.and_then(GlobSet::new).map(Patterns).map_err(|error| error.to_string())
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.is_match(name)
    }
}
