//! The tracks that a task has outside `base`.

use super::{ScenarioId, track::Track};

/// In order of scenario. Following an edge looks one up, and they seldom change, so this is no tree.
#[derive(Default)]
pub struct Variants(Vec<(ScenarioId, Box<Track>)>);

impl Variants {
    pub fn all(&self) -> &[(ScenarioId, Box<Track>)] {
        &self.0
    }

    /// That of one scenario, or none.
    pub fn only(&self, scenario: ScenarioId) -> &[(ScenarioId, Box<Track>)] {
        self.find(scenario).map_or(&[], |index| &self.0[index..=index])
    }

    pub fn get(&self, scenario: ScenarioId) -> Option<&Track> {
        self.find(scenario).ok().map(|index| &*self.0[index].1)
    }

    pub fn get_mut(&mut self, scenario: ScenarioId) -> Option<&mut Track> {
        self.find(scenario).ok().map(|index| &mut *self.0[index].1)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Track> {
        self.0.iter_mut().map(|(_, track)| &mut **track)
    }

    /// Does nothing if the scenario has one.
    pub fn insert(&mut self, scenario: ScenarioId, track: Track) {
        if let Err(index) = self.find(scenario) {
            self.0.insert(index, (scenario, Box::new(track)));
        }
    }

    pub fn remove(&mut self, scenario: ScenarioId) {
        _ = self.find(scenario).map(|index| self.0.remove(index));
    }

    fn find(&self, scenario: ScenarioId) -> Result<usize, usize> {
        self.0.binary_search_by_key(&scenario, |&(own, _)| own)
    }
}
