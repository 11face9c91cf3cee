//! Compares what is committed, what is acknowledged and what really runs, at each step that changes any of them.
//!
//! 1. What was acknowledged is committed, and stays in the store.
//! 2. An attempt has one result, which is its own, and starts after its parents and after the attempt before it.
//! 3. An outage shorter than the lease kills and repeats nothing.
//! 4. No slot or pool place is given twice or leaks, and no command outlives its attempt.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use watchpot_chassis::Db;
use watchpot_model::{Graph, Period, Task, Time};
use watchpot_proto::v1;

use super::{
    chance::{Chance, Event},
    client::{Call, Verb},
    outages::Outages,
};
use crate::{
    api::wire::{engine_attempt_id, engine_outcome},
    engine::{Attempt, AttemptId, Engine, Identity, Key, Outcome, Outputs, Record, State, TaskId},
    store::{Entry, probe::Contents},
};

/// What a turn would commit.
pub struct Change {
    pub entry: Entry,
    /// Each with the position of its task.
    attempts: Vec<(AttemptId, usize, Attempt)>,
    executions: Vec<Execution>,
}

/// One time that a call was carried out.
pub struct Execution {
    pub call: Call,
    pub answer: u64,
    pub key: Option<Key>,
    pub time: Time,
}

/// What became of an attempt on its agent.
struct Run {
    began: Duration,
    /// `None` while it runs.
    outcome: Option<Outcome>,
}

pub struct Promises {
    graph: Arc<Graph>,
    pub outages: Outages,

    // What is committed.
    pub contents: Contents,
    pub attempts: BTreeMap<AttemptId, Attempt>,
    pub executions: BTreeMap<usize, Execution>,
    positions: BTreeMap<TaskId, usize>,

    // What happened.
    runs: BTreeMap<AttemptId, Run>,
    killed: Vec<AttemptId>,
    crashed: Vec<Identity>,
    /// When there last was no leader.
    pub leaderless: Duration,
}

/// What the command of an attempt puts out, and no other.
pub fn outputs_of(AttemptId { key, number }: AttemptId) -> Outputs {
    [("attempt".to_owned(), format!("{} {} {number}", key.track.task.0, key.start.0))].into()
}

impl Change {
    pub fn new(engine: &Engine, records: &[Record], entry: Entry, executions: Vec<Execution>) -> Change {
        let attempts = records.iter().filter_map(|record| match record {
            Record::Attempt(key, attempt) => Some((*key, &**attempt)),
            Record::Instance(key, Some(_)) => Some((*key, engine.view(*key).attempt?)),
            _ => None,
        });
        let attempts = attempts.map(|(key, attempt)| {
            (AttemptId { key, number: attempt.number }, engine.position(key.track), attempt.clone())
        });
        Change { entry, attempts: attempts.collect(), executions }
    }

    pub fn is_empty(&self) -> bool {
        self.entry.is_empty()
    }
}

impl Promises {
    pub fn new(graph: Arc<Graph>, agents: usize) -> Promises {
        Promises {
            graph,
            outages: Outages::new(agents),
            contents: Contents::default(),
            attempts: BTreeMap::new(),
            executions: BTreeMap::new(),
            positions: BTreeMap::new(),
            runs: BTreeMap::new(),
            killed: Vec::new(),
            crashed: Vec::new(),
            leaderless: Duration::ZERO,
        }
    }

    pub fn committed(&mut self, Change { entry, attempts, executions }: Change, now: Duration, chance: &mut Chance) {
        self.contents.add(entry);
        for execution in executions {
            let call = execution.call;
            chance.count_if(call.verb == Verb::Rerun, Event::Rerun);
            assert!(self.executions.insert(call.id, execution).is_none(), "promise 1: {call:?} was carried out twice");
        }
        let mut new = Vec::new();
        for (id, position, attempt) in attempts {
            self.positions.insert(id.key.track.task, position);
            let before = self.attempts.insert(id, attempt.clone());
            new.extend(before.is_none().then_some(id));
            let is_same = |before: &Attempt| (&before.runner, before.started) == (&attempt.runner, attempt.started);
            assert!(before.as_ref().is_none_or(is_same), "promise 2: {id:?} was assigned twice");
            match before.and_then(|before| before.ending) {
                Some(first) => assert_eq!(Some(first), attempt.ending, "promise 2: the result of {id:?} changed"),
                None if attempt.ending.is_some() => self.check_result(id, &attempt, now, chance),
                None => {}
            }
        }
        new.into_iter().for_each(|id| self.check_order(id));
    }

    pub async fn check_store(&self, db: &Db) {
        let difference = Contents::read(db).await.difference(&self.contents);
        assert_eq!(difference, None, "promise 1: this row is not as it was committed");
    }

    pub fn answered(&self, call: Call, answer: u64) {
        let committed = self.executions.get(&call.id).map(|execution| execution.answer);
        assert_eq!(Some(answer), committed, "promise 1: the answer to {call:?} is not committed");
    }

    pub fn acknowledged(&self, id: AttemptId) {
        assert!(self.outcome(id).is_some(), "promise 1: the report of {id:?} was acknowledged, and it has no result");
    }

    pub fn started(&mut self, id: AttemptId, agent: &Identity, slots: u32, now: Duration, chance: &mut Chance) {
        let attempt = self.attempts.get(&id).filter(|attempt| attempt.runner == *agent);
        assert!(attempt.is_some(), "promise 1: {id:?} started, and its assignment is not committed");
        assert_eq!(self.outcome(id), None, "promise 2: {id:?} started after it had a result");
        assert!(self.runs.insert(id, Run { began: now, outcome: None }).is_none(), "promise 2: {id:?} started twice");

        let running = Vec::from_iter(self.runs.iter().filter(|(_, run)| run.outcome.is_none()).map(|(&id, _)| id));
        let count = |shares: &dyn Fn(AttemptId) -> bool| running.iter().filter(|&&other| shares(other)).count() as u32;
        assert_eq!(count(&|other| other.key == id.key), 1, "promise 2: {id:?} overlaps another attempt");
        let on_agent = count(&|other| self.attempts[&other].runner.name == agent.name);
        assert!(on_agent <= slots, "promise 4: {id:?} started with no free slot");
        chance.count_if(on_agent == slots, Event::AgentFull);
        if let Some(pool) = self.task(id.key).pool.as_deref() {
            let in_pool = count(&|other| self.task(other.key).pool.as_deref() == Some(pool));
            assert!(in_pool <= self.graph.definitions().pools[pool], "promise 4: {id:?} started in a full pool");
            chance.count_if(in_pool == self.graph.definitions().pools[pool], Event::PoolFull);
        }
    }

    pub fn ended(&mut self, id: AttemptId, outcome: v1::Outcome) {
        self.runs.get_mut(&id).expect("it has started").outcome = Some(engine_outcome(outcome));
    }

    /// An agent has killed a command, or refused to start it, because it could not renew its lease.
    pub fn killed(&mut self, agent: usize, id: v1::AttemptId, now: Duration) {
        let id = engine_attempt_id(id);
        assert!(self.outages.is_long(agent, now), "promise 3: {id:?} was killed with no long outage");
        self.killed.push(id);
    }

    pub fn crashed(&mut self, agent: Identity) {
        self.crashed.push(agent);
    }

    pub fn count_report(&self, id: AttemptId, chance: &mut Chance) {
        let was_given_up =
            self.attempts.get(&id).and_then(|own| own.ending.as_ref()).is_some_and(|ending| ending.outputs.is_empty());
        let is_superseded = self.open().any(|(other, _)| other.key == id.key && other.number > id.number);
        chance.count_if(was_given_up, Event::LateReport);
        chance.count_if(was_given_up && is_superseded, Event::LateReportDuringNextAttempt);
    }

    /// A leak shows as work that is ready, and does not get a slot and a place that no committed attempt has.
    pub fn check_fleet(&self, engine: &Engine) {
        for (id, attempt) in self.open() {
            let is_held = engine.runners().any(|own| own.identity == attempt.runner && own.attempts.contains_key(id));
            assert!(is_held, "promise 4: {id:?} runs, and takes no slot");
        }
        let has_a_free_slot = engine
            .runners()
            .any(|own| own.offer.as_ref().is_some_and(|offer| own.attempts.len() < offer.slots as usize));
        for position in (0..engine.graph().len()).filter(|_| has_a_free_slot) {
            let (track, pool) = (engine.id(position).base(), self.graph.task(position).pool.as_deref());
            let in_pool = self.open().filter(|(id, _)| self.task(id.key).pool.as_deref() == pool).count() as u32;
            let has_room = pool.is_none_or(|pool| in_pool < self.graph.definitions().pools[pool]);
            let has = |wanted| engine.unfinished(track, Period::ALL_TIME).any(|(_, state)| state == wanted);
            let is_stuck = has_room && has(State::Ready) && !has(State::Running);
            assert!(!is_stuck, "promise 4: {track:?} is ready, has room, and does not start");
        }
    }

    pub fn outcome(&self, id: AttemptId) -> Option<Outcome> {
        Some(self.attempts.get(&id)?.ending.as_ref()?.outcome)
    }

    fn check_result(&self, id: AttemptId, attempt: &Attempt, now: Duration, chance: &mut Chance) {
        let (ending, run) = (attempt.ending.as_ref().expect("it has ended"), self.runs.get(&id));
        let (ran, agent) = (run.and_then(|run| run.outcome), attempt.runner.name.parse().unwrap());
        assert!(run.is_none() || ran.is_some(), "promise 4: {id:?} ended as {ending:?}, and its command still runs");

        let is_reported = !ending.outputs.is_empty();
        assert!(!is_reported || ending.outputs == outputs_of(id), "promise 2: {id:?} got the result of another");
        if !is_reported && run.is_some() && !self.crashed.contains(&attempt.runner) {
            assert!(self.outages.is_long(agent, now), "promise 3: {id:?} was given up on with no long outage");
        }
        let was_cancelled =
            || self.executions.values().any(|own| own.call.verb == Verb::Cancel && own.key == Some(id.key));
        let has_timed_out =
            || self.task(id.key).timeout.is_some_and(|timeout| ending.time >= attempt.started + timeout);
        let event = match ending.outcome {
            Outcome::Succeeded if ran == Some(Outcome::Succeeded) => Event::Succeeded,
            Outcome::Failed if ran == Some(Outcome::Failed) => Event::Failed,
            Outcome::Failed if has_timed_out() => Event::TimedOut,
            Outcome::Cancelled if was_cancelled() => Event::CancelledWhileRunning,
            Outcome::Interrupted if run.is_none() => Event::AssignmentNeverReceived,
            Outcome::Lost if self.crashed.contains(&attempt.runner) => Event::LostWithItsAgent,
            Outcome::Lost if self.killed.contains(&id) || self.outages.is_long(agent, now) => Event::LostToSilence,
            Outcome::Lost => panic!("promise 3: {id:?} was lost with no long outage"),
            outcome => panic!("promise 2: {id:?} ended as {outcome:?}, and its command as {ran:?}"),
        };
        chance.count(event);
        if let (Event::Succeeded, Some(&Run { began, .. })) = (event, run) {
            chance.count_if(id.key.is_period(), Event::PeriodRan);
            chance.count_if(self.leaderless > began, Event::OutlivedItsLeader);
            chance.count_if(self.outages.began_since(agent, began), Event::RodeOutAnOutage);
        }
    }

    fn check_order(&self, id: AttemptId) {
        let previous = AttemptId { number: id.number - 1, ..id };
        assert!(id.number == 1 || self.outcome(previous).is_some(), "promise 2: {id:?} came before {previous:?} ended");
        for parent in &self.task(id.key).after {
            // All schedules are the same, so a period needs the same period.
            let is_needed = |key: Key| {
                *self.task(key).name == parent.task
                    && (key.start == id.key.start || !key.is_period() || !id.key.is_period())
            };
            let is_done = self.attempts.iter().any(|(own, attempt)| is_needed(own.key) && attempt.has_succeeded());
            assert!(is_done, "promise 2: {id:?} came before its parent {}", parent.task);
        }
    }

    /// The committed attempts that have no result.
    pub fn open(&self) -> impl Iterator<Item = (&AttemptId, &Attempt)> {
        self.attempts.iter().filter(|(_, attempt)| attempt.ending.is_none())
    }

    fn task(&self, key: Key) -> &Task {
        self.graph.task(self.positions[&key.track.task])
    }
}
