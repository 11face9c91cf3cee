//! What a leader has in memory, and the first and last parts of its turn: decide and act.

use std::{collections::BTreeMap, mem, time::Duration};

use tokio::sync::mpsc::{Receiver, error::TryRecvError};
use tonic::Status;
use watchpot_model::Time;
use watchpot_proto::v1::{ConnectRequest, ConnectResponse};

use super::{
    RUNNER_LEASE,
    chance::Event,
    client::{Call, Sent},
    network::{Down, StreamId, Up},
    promises::{Change, Execution},
    world::Shared,
};
use crate::{
    api::{dispatch::receive, wire::engine_attempt_id},
    engine::{Attempt, Clock, Connection, Engine, Key, Order, Settings},
    leader::{RequestId, answers::Answers, links::Links},
    store::{Entry, Recovered},
};

/// Twenty seconds before a slot.
pub const START: Time = Time(1_772_366_380_000);

pub struct Term {
    pub epoch: i64,
    pub engine: Engine,
    links: Links,
    answers: Answers,
    began: Duration,
    connections: BTreeMap<StreamId, Connection>,
    responses: BTreeMap<StreamId, Receiver<Result<ConnectResponse, Status>>>,
    /// The newest stream on which each name has registered.
    registered: BTreeMap<String, StreamId>,
    /// Instances whose past attempts the engine has asked for, and those that have been read.
    pub recalls: Vec<Key>,
    pub recalled: Vec<(Key, Vec<Attempt>)>,
}

/// What must wait for the commit of a turn.
pub struct Actions {
    orders: Vec<(Connection, Order)>,
    replies: Vec<(Call, u64)>,
    recalls: Vec<Key>,
}

impl Term {
    pub fn new(epoch: i64, recovered: Recovered, now: Duration) -> Term {
        let settings = Settings { runner_lease: RUNNER_LEASE, once: false };
        Term {
            epoch,
            engine: Engine::recover(settings, Clock { now: START + now, uptime: Duration::ZERO }, recovered.records),
            links: Links::new(epoch as u64, RUNNER_LEASE),
            answers: Answers::new(recovered.answers),
            began: now,
            connections: BTreeMap::new(),
            responses: BTreeMap::new(),
            registered: BTreeMap::new(),
            recalls: Vec::new(),
            recalled: Vec::new(),
        }
    }

    /// When a timer is due, or something arrives.
    pub fn next_event(&self, shared: &Shared) -> Duration {
        let streams = shared.network.streams.values().filter(|stream| stream.epoch == self.epoch);
        let calls = shared.client.under_way.iter().filter(|sent| sent.epoch == self.epoch);
        let arrivals = streams.filter_map(|stream| stream.up.next_arrival()).chain(calls.map(|sent| sent.arrival));
        let timer = shared.now.saturating_add(self.engine.idle_for(self.clock(shared.now)));
        arrivals.chain((!self.recalled.is_empty()).then_some(shared.now)).fold(timer, Duration::min)
    }

    pub fn decide(&mut self, shared: &mut Shared) -> (Change, Actions) {
        self.engine.advance(self.clock(shared.now));
        mem::take(&mut self.recalled).into_iter().for_each(|(key, past)| self.engine.recall(key, past));
        self.read_streams(shared);

        let (mut entry, mut executions) = (Entry::default(), Vec::new());
        let has_arrived = |sent: &mut Sent| sent.epoch == self.epoch && sent.arrival <= shared.now;
        let calls = Vec::from_iter(shared.client.under_way.extract_if(.., has_arrived).map(|sent| sent.call));
        let replies = calls.into_iter().map(|call| (call, self.serve(call, &mut entry, &mut executions, shared)));
        let replies = replies.collect();

        self.engine.take_moved();
        let mut records = Vec::new();
        let effects = self.engine.decide(&mut records);
        records.iter().for_each(|record| entry.record(record));
        let change = Change::new(&self.engine, &records, entry, executions);
        (change, Actions { orders: effects.orders, replies, recalls: effects.recalls })
    }

    pub fn act(&mut self, Actions { orders, replies, recalls }: Actions, shared: &mut Shared) {
        replies.into_iter().for_each(|(call, answer)| shared.answer(call, answer));
        self.links.send(&mut self.engine, orders, |_, _| None);
        self.recalls.extend(recalls);
        self.responses.retain(|&id, responses| {
            loop {
                let message = match responses.try_recv() {
                    Ok(Ok(response)) => Down::Response(response),
                    Ok(Err(_)) => Down::NameTaken,
                    Err(TryRecvError::Empty) => return true,
                    Err(TryRecvError::Disconnected) => Down::End,
                };
                let is_last = matches!(message, Down::End);
                shared.send_down(id, message);
                if is_last {
                    return false;
                }
            }
        });
    }

    fn read_streams(&mut self, shared: &mut Shared) {
        let own = shared.network.streams.iter().filter(|(_, stream)| stream.epoch == self.epoch);
        let mut ids = Vec::from_iter(own.map(|(&id, _)| id));
        shared.chance.random.shuffle(&mut ids);
        for id in ids {
            while let Some(message) = shared.network.streams.get_mut(&id).and_then(|own| own.up.receive(shared.now)) {
                match (message, self.connections.get(&id)) {
                    (Up::Open, _) => {
                        let connection = self.engine.connect();
                        self.connections.insert(id, connection);
                        self.responses.insert(id, self.links.open(connection));
                    }
                    (Up::Request(request), Some(&connection)) => {
                        self.count_situations(id, &request, shared);
                        receive(&mut self.engine, &mut self.links, connection, request);
                    }
                    (Up::End, Some(&connection)) => {
                        self.engine.disconnect(connection);
                        self.links.close(connection, None);
                    }
                    (_, None) => {}
                }
            }
        }
    }

    /// The answer is a number that no other execution has.
    fn serve(&mut self, call: Call, entry: &mut Entry, executions: &mut Vec<Execution>, shared: &mut Shared) -> u64 {
        let id = RequestId::new("Call", &call.id.to_string(), &(call.verb as u64)).unwrap();
        let (fresh, time) = (shared.chance.random.u64(..), self.engine.now());
        let execute = || {
            let key = call.carry_out(&mut self.engine, &shared.graph);
            shared.chance.trace(format_args!("    {call:?} is carried out on {key:?}"));
            executions.push(Execution { call, answer: fresh, key, time });
            Ok(fresh)
        };
        let answer = self.answers.once(id, entry, execute).unwrap();
        if answer != fresh {
            let is_inherited =
                shared.promises.executions.get(&call.id).is_some_and(|first| first.time < START + self.began);
            shared.chance.count(if is_inherited {
                Event::RetryAnsweredByNewLeader
            } else {
                Event::RetryAnsweredFromMemory
            });
        }
        answer
    }

    fn count_situations(&mut self, stream: StreamId, request: &ConnectRequest, shared: &mut Shared) {
        if let Some(registration) = &request.registration {
            let newest = self.registered.entry(registration.name.clone()).or_default();
            shared.chance.count_if(stream < *newest, Event::RegistrationOvertaken);
            *newest = stream.max(*newest);
        }
        for report in &request.reports {
            shared.promises.count_report(engine_attempt_id(report.attempt.unwrap()), &mut shared.chance);
        }
    }

    fn clock(&self, now: Duration) -> Clock {
        Clock { now: START + now, uptime: now - self.began }
    }
}
