//! The tables. Each maps a namespace and a key of up to four integers to a value.

use std::fmt;

use super::rows::RowKey;

/// In the order in which the engine recovers from them. The numbers are stored in the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Versions = 0,
    Counters = 1,
    Scenarios = 2,
    Ledgers = 3,
    Overrides = 4,
    Timelines = 5,
    Ranges = 6,
    Instances = 7,
    Standings = 8,
    Repairs = 9,
    Targets = 10,
    Applies = 11,
    Cordons = 12,
    Canaries = 13,
    Incidents = 14,
    Attempts = 100,
    Requests = 101,
    Letters = 102,
}

const KEYS: &[(Table, &[&str])] = &[
    (Table::Versions, &["version"]),
    (Table::Counters, &["one"]),
    (Table::Scenarios, &["scenario"]),
    (Table::Ledgers, &["one"]),
    (Table::Overrides, &["task", "scenario"]),
    (Table::Timelines, &["task"]),
    (Table::Ranges, &["task", "scenario", "start"]),
    (Table::Instances, &["task", "scenario", "start"]),
    (Table::Standings, &["task", "scenario"]),
    (Table::Repairs, &["repair"]),
    (Table::Targets, &["repair"]),
    (Table::Applies, &["version"]),
    (Table::Cordons, &["one"]),
    (Table::Canaries, &["one"]),
    (Table::Incidents, &["incident"]),
    (Table::Attempts, &["task", "scenario", "start", "number"]),
    (Table::Requests, &["sequence"]),
    (Table::Letters, &["sequence"]),
];

impl Table {
    pub fn all() -> impl Iterator<Item = Table> {
        KEYS.iter().map(|&(table, _)| table)
    }

    /// What the engine recovers from.
    pub fn loaded() -> impl Iterator<Item = Table> {
        Table::all().filter(|&table| table < Table::Attempts)
    }

    /// Whether it is read while the leader leads.
    pub fn is_history(self) -> bool {
        matches!(self, Table::Versions | Table::Attempts)
    }

    pub fn numbered(number: u8) -> Option<Table> {
        Table::all().find(|&table| table as u8 == number)
    }

    pub fn key(self) -> &'static [&'static str] {
        KEYS.iter().find(|&&(table, _)| table == self).expect("every table has a key").1
    }

    /// Selects a [`RowKey`] from this table, under the name `alias`.
    pub fn padded_key(self, alias: &str) -> String {
        let own = self.key().iter().map(|column| format!("{alias}.{column}"));
        let columns = own.chain(std::iter::repeat("CAST(0 AS bigint)".to_owned()));
        columns.take(RowKey::default().len()).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
