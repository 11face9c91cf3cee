//! Letters are stored in the commit that gives rise to them, and deleted once delivered: each arrives at least once.
//! A destination gets its letters in order, and one that is down holds up no other.

use std::{collections::BTreeMap, time::Duration};

use tokio::task::{self, AbortHandle, JoinSet};
use watchpot_model::{Destination, Time};
use watchpot_proto::v1;

use super::{Letter, Post, letters};
use crate::{
    engine::{Alert, Engine},
    store::Entry,
};

/// For each destination. Beyond either, the oldest letter is given up.
const WAITING: usize = 10_000;
const PATIENCE: Duration = Duration::from_secs(3 * 86_400);
const PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(300));

pub struct Outbox {
    namespace: String,
    post: Post,
    /// With their keys, as of this version of the definitions.
    destinations: (u64, BTreeMap<Destination, Option<String>>),
    queues: BTreeMap<Destination, Queue>,
    last_sequence: i64,
    sending: JoinSet<Outcome>,
}

#[derive(Default)]
struct Queue {
    letters: BTreeMap<i64, Letter>,
    /// The next try, from the start of its pause.
    sending: Option<AbortHandle>,
    pause: Duration,
    error: String,
}

pub struct Outcome {
    task: task::Id,
    to: Destination,
    sequence: i64,
    result: anyhow::Result<()>,
}

impl Outbox {
    pub fn new(namespace: String, post: Post, letters: BTreeMap<i64, Letter>) -> Outbox {
        let last_sequence = letters.keys().next_back().copied().unwrap_or(0);
        let mut queues: BTreeMap<Destination, Queue> = BTreeMap::new();
        for (sequence, letter) in letters {
            queues.entry(letter.to.clone()).or_default().letters.insert(sequence, letter);
        }
        Outbox {
            namespace,
            post,
            destinations: (u64::MAX, BTreeMap::new()),
            queues,
            last_sequence,
            sending: JoinSet::new(),
        }
    }

    pub fn post(&self) -> &Post {
        &self.post
    }

    pub fn undelivered(&self) -> Vec<v1::Delivery> {
        let delivery = |(to, queue): (&Destination, &Queue)| v1::Delivery {
            destination: to.to_string(),
            waiting: queue.letters.len() as u32,
            error: queue.error.clone(),
        };
        self.queues.iter().map(delivery).collect()
    }

    pub fn add(&mut self, engine: &Engine, alerts: &[Alert], entry: &mut Entry) {
        if self.destinations.0 != engine.version() {
            self.follow_rules(engine, entry);
        }
        let letters = alerts.iter().flat_map(|alert| letters(engine, &self.namespace, &self.post.public_url, alert));
        for letter in letters.filter(|letter| self.destinations.1.contains_key(&letter.to)) {
            self.last_sequence += 1;
            entry.letter(self.last_sequence, Some(&letter));
            let queue = self.queues.entry(letter.to.clone()).or_default();
            queue.letters.insert(self.last_sequence, letter);
            queue.give_up(engine.now(), entry);
        }
    }

    /// Call this when all that has been added is committed.
    pub fn send(&mut self) {
        for (to, queue) in self.queues.iter_mut().filter(|(_, queue)| queue.sending.is_none()) {
            let Some((&sequence, letter)) = queue.letters.first_key_value() else { continue };
            let (post, letter, key, pause) =
                (self.post.clone(), letter.clone(), self.destinations.1[to].clone(), queue.pause);
            queue.sending = Some(self.sending.spawn(async move {
                tokio::time::sleep(pause).await;
                Outcome {
                    result: post.deliver(&letter, key.as_deref()).await,
                    task: task::id(),
                    to: letter.to,
                    sequence,
                }
            }));
        }
    }

    /// The end of the next try; `None` at once if none is under way.
    pub async fn tried(&mut self) -> Option<Outcome> {
        loop {
            match self.sending.join_next().await? {
                Err(error) if error.is_cancelled() => {}
                outcome => return Some(outcome.expect("a delivery does not panic")),
            }
        }
    }

    pub fn settle(&mut self, Outcome { task, to, sequence, result }: Outcome, now: Time, entry: &mut Entry) {
        let Some(queue) = self.queues.get_mut(&to) else { return };
        queue.sending.take_if(|sending| sending.id() == task);
        match result {
            Ok(()) => {
                queue.letters.remove(&sequence);
                entry.letter(sequence, None);
                (queue.pause, queue.error) = Default::default();
            }
            Err(error) => {
                (queue.pause, queue.error) = ((2 * queue.pause).clamp(PAUSES.0, PAUSES.1), format!("{error:#}"));
                tracing::warn!(
                    namespace = self.namespace,
                    "can't send an alert to {to}, and will try again: {}",
                    queue.error
                );
                queue.give_up(now, entry);
            }
        }
        if queue.letters.is_empty() {
            self.queues.remove(&to);
        }
    }

    /// Drops what was for a destination that no rule names any more, and tries again at once where the key has changed.
    fn follow_rules(&mut self, engine: &Engine, entry: &mut Entry) {
        let (_, before) =
            std::mem::replace(&mut self.destinations, (engine.version(), engine.graph().definitions().destinations()));
        self.queues.retain(|to, queue| {
            let key = self.destinations.1.get(to);
            if key != before.get(to) && (key.is_none() || !queue.error.is_empty()) {
                queue.sending.take().inspect(|sending| sending.abort());
                queue.pause = Duration::ZERO;
            }
            queue.letters.keys().filter(|_| key.is_none()).for_each(|&sequence| entry.letter(sequence, None));
            key.is_some()
        });
    }
}

impl Queue {
    fn give_up(&mut self, now: Time, entry: &mut Entry) {
        while self
            .letters
            .values()
            .next()
            .is_some_and(|oldest| self.letters.len() > WAITING || now.since(oldest.written) > PATIENCE)
            && let Some((sequence, letter)) = self.letters.pop_first()
        {
            tracing::error!("giving up on an alert to {}: {}", letter.to, letter.notice.subject());
            entry.letter(sequence, None);
        }
    }
}
