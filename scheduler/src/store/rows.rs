//! The stored format. A row is a key of integers and a MessagePack value.

use std::{collections::hash_map, sync::Arc};

use anyhow::{Context, anyhow, bail};
use foldhash::HashMap;
use prost::Message;
use serde::{Deserialize, Serialize};

use watchpot_model::{Calendar, Graph, Rounding, Schedule, Time};
use watchpot_proto::v1;

use super::{Entry, table::Table};
use crate::alerts::Letter;
use crate::engine::{AttemptId, IncidentId, Key, Record, RepairId, ScenarioId, TaskId, Timeline, TrackId, Version};

/// The values of a table's key columns, padded with zeros.
pub type RowKey = [i64; 4];

/// The answer to a request that had an id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub request_id: String,
    #[serde(with = "serde_bytes")]
    pub request_digest: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub response: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct StoredVersion<'a> {
    ids: Arc<[TaskId]>,
    next_id: TaskId,
    /// A `watchpot.v1.Definitions`.
    #[serde(with = "serde_bytes")]
    definitions: &'a [u8],
}

#[derive(Serialize, Deserialize)]
struct StoredTimeline<'a> {
    covered: Time,
    /// Since when each cron, zone and rounding held.
    #[serde(borrow)]
    eras: Vec<(Time, (&'a str, &'a str, Rounding))>,
}

fn track_key(track: TrackId) -> RowKey {
    instance_key(Key { track, start: Time(0) })
}

pub fn instance_key(key: Key) -> RowKey {
    [key.track.task.0.into(), key.track.scenario.0.into(), key.start.0, 0]
}

pub fn attempt_key(AttemptId { key, number }: AttemptId) -> RowKey {
    let [task, scenario, start, _] = instance_key(key);
    [task, scenario, start, number.into()]
}

pub fn instance([task, scenario, start, _]: RowKey) -> Key {
    Key { track: TrackId { task: TaskId(task as u32), scenario: ScenarioId(scenario as u32) }, start: Time(start) }
}

pub fn decode<'a, T: Deserialize<'a>>(value: &'a [u8]) -> anyhow::Result<T> {
    Ok(rmp_serde::from_slice(value)?)
}

impl Entry {
    pub fn record(&mut self, record: &Record) {
        match record {
            Record::Version(Version { number, graph, ids, next_id }) => {
                let version =
                    StoredVersion { ids: ids.clone(), next_id: *next_id, definitions: &encode_definitions(graph) };
                self.put(Table::Versions, [*number as i64, 0, 0, 0], Some(version));
            }
            Record::Counters(counters) => self.put(Table::Counters, [1, 0, 0, 0], Some(counters)),
            Record::Ledger(ledger) => self.put(Table::Ledgers, [1, 0, 0, 0], Some(ledger)),
            Record::Scenario(id, name) => self.put(Table::Scenarios, [id.0.into(), 0, 0, 0], name.as_ref()),
            Record::Overrides(track, overrides) => self.put(Table::Overrides, track_key(*track), overrides.as_ref()),
            Record::Timeline(task, timeline) => {
                let timeline = timeline.as_ref().map(|Timeline { calendar, covered }| StoredTimeline {
                    covered: *covered,
                    eras: calendar.eras().iter().map(|(since, schedule)| (*since, schedule.parts())).collect(),
                });
                self.put(Table::Timelines, [task.0.into(), 0, 0, 0], timeline);
            }
            Record::Range(key, range) => self.put(Table::Ranges, instance_key(*key), range.as_ref()),
            Record::Instance(key, instance) => self.put(Table::Instances, instance_key(*key), instance.as_ref()),
            Record::Attempt(key, attempt) => {
                self.put(Table::Attempts, attempt_key(AttemptId { key: *key, number: attempt.number }), Some(attempt));
            }
            Record::Cordons(cordons) => self.put(Table::Cordons, [1, 0, 0, 0], Some(cordons)),
            Record::Canary(canary) => self.put(Table::Canaries, [1, 0, 0, 0], Some(canary)),
            Record::Incident(id, incident) => self.put(Table::Incidents, [id.0 as i64, 0, 0, 0], incident.as_ref()),
            Record::Expiry(id) => self.put(Table::Attempts, attempt_key(*id), None::<()>),
            Record::Applied(number, applied) => {
                self.put(Table::Applies, [*number as i64, 0, 0, 0], applied.as_ref());
                if applied.is_none() {
                    self.put(Table::Versions, [*number as i64, 0, 0, 0], None::<()>);
                }
            }
            Record::Standing(track, standing) => self.put(Table::Standings, track_key(*track), standing.as_ref()),
            Record::Repair(id, repair) => self.put(Table::Repairs, [id.0.into(), 0, 0, 0], repair.as_ref()),
            Record::RepairTargets(id, targets) => self.put(Table::Targets, [id.0.into(), 0, 0, 0], targets.as_ref()),
        }
    }

    pub fn answer(&mut self, sequence: i64, answer: Option<&Answer>) {
        self.put(Table::Requests, [sequence, 0, 0, 0], answer);
    }

    pub fn letter(&mut self, sequence: i64, letter: Option<&Letter>) {
        self.put(Table::Letters, [sequence, 0, 0, 0], letter);
    }
}

impl Extend<Record> for Entry {
    fn extend<T: IntoIterator<Item = Record>>(&mut self, records: T) {
        records.into_iter().for_each(|record| self.record(&record));
    }
}

/// Encoded messages concatenate, so the tasks are copied a thousand at a time and never all at once.
fn encode_definitions(graph: &Graph) -> Vec<u8> {
    let mut bytes = v1::Definitions::without_tasks(graph.definitions()).encode_to_vec();
    for tasks in graph.definitions().tasks.chunks(1000) {
        let part = v1::Definitions { tasks: tasks.iter().cloned().map(Into::into).collect(), ..Default::default() };
        part.encode(&mut bytes).expect("a vector grows");
    }
    bytes
}

/// Turns rows back into records, parsing each distinct schedule once.
#[derive(Default)]
pub struct Decoder {
    schedules: HashMap<(String, String, Rounding), Arc<Schedule>>,
}

impl Decoder {
    pub fn record(&mut self, table: Table, key: RowKey, value: &[u8]) -> anyhow::Result<Record> {
        Ok(match table {
            Table::Versions => {
                let StoredVersion { ids, next_id, definitions } = decode(value)?;
                let graph = Graph::new(v1::Definitions::decode(definitions)?.into());
                let graph = Arc::new(graph.map_err(|mistakes| anyhow!("{}", mistakes[0]))?);
                Record::Version(Version { number: key[0] as u64, graph, ids, next_id })
            }
            Table::Applies => Record::Applied(key[0] as u64, Some(decode(value)?)),
            Table::Counters => Record::Counters(decode(value)?),
            Table::Ledgers => Record::Ledger(decode(value)?),
            Table::Scenarios => Record::Scenario(ScenarioId(key[0] as u32), Some(decode(value)?)),
            Table::Overrides => Record::Overrides(instance(key).track, Some(decode(value)?)),
            Table::Timelines => Record::Timeline(instance(key).track.task, Some(self.timeline(decode(value)?)?)),
            Table::Ranges => Record::Range(instance(key), Some(decode(value)?)),
            Table::Instances => Record::Instance(instance(key), Some(decode(value)?)),
            Table::Standings => Record::Standing(instance(key).track, Some(decode(value)?)),
            Table::Repairs => Record::Repair(RepairId(key[0] as u32), Some(decode(value)?)),
            Table::Targets => Record::RepairTargets(RepairId(key[0] as u32), Some(decode(value)?)),
            Table::Cordons => Record::Cordons(decode(value)?),
            Table::Canaries => Record::Canary(decode(value)?),
            Table::Incidents => Record::Incident(IncidentId(key[0] as u64), Some(decode(value)?)),
            Table::Attempts | Table::Requests | Table::Letters => bail!("the engine does not load {table}"),
        })
    }

    fn timeline(&mut self, StoredTimeline { covered, eras }: StoredTimeline) -> anyhow::Result<Timeline> {
        let mut calendar: Option<Calendar> = None;
        for (since, (cron, zone, rounding)) in eras {
            let schedule = match self.schedules.entry((cron.to_owned(), zone.to_owned(), rounding)) {
                hash_map::Entry::Occupied(known) => known.get().clone(),
                hash_map::Entry::Vacant(new) => {
                    new.insert(Arc::new(Schedule::new(cron, Some(zone), Some(rounding))?)).clone()
                }
            };
            calendar.get_or_insert_with(|| Calendar::new(schedule.clone())).switch(since, schedule);
        }
        Ok(Timeline { calendar: calendar.context("a timeline without a schedule")?, covered })
    }
}
