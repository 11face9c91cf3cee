//! Letters are stored in the commit that gives rise to them, and deleted once delivered: each arrives at least once.
//! A destination gets its letters in order, and one that is down holds up no other.

use std::{collections::BTreeMap, time::Duration};

use tokio::{task::JoinSet, time::Instant};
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
    queues: BTreeMap<Destination, Queue>,
    last_sequence: i64,
    sending: JoinSet<Outcome>,
}

#[derive(Default)]
struct Queue {
    letters: BTreeMap<i64, Letter>,
    is_sending: bool,
    /// Before the next try.
    pause: Duration,
    error: String,
}

pub struct Outcome {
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
        Outbox { namespace, post, queues, last_sequence, sending: JoinSet::new() }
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
        for letter in alerts.iter().flat_map(|alert| letters(engine, &self.namespace, &self.post.public_url, alert)) {
            self.last_sequence += 1;
            entry.letter(self.last_sequence, Some(&letter));
            let queue = self.queues.entry(letter.to.clone()).or_default();
            queue.letters.insert(self.last_sequence, letter);
            queue.give_up(engine.now(), entry);
        }
    }

    /// Call this when all that has been added is committed.
    pub fn send(&mut self) {
        for queue in self.queues.values_mut().filter(|queue| !queue.is_sending) {
            let Some((&sequence, letter)) = queue.letters.first_key_value() else { continue };
            let (post, letter, not_before) = (self.post.clone(), letter.clone(), Instant::now() + queue.pause);
            queue.is_sending = true;
            self.sending.spawn(async move {
                tokio::time::sleep_until(not_before).await;
                Outcome { result: post.deliver(&letter).await, to: letter.to, sequence }
            });
        }
    }

    /// The end of the next try; `None` at once if none is under way.
    pub async fn tried(&mut self) -> Option<Outcome> {
        Some(self.sending.join_next().await?.expect("a delivery does not panic"))
    }

    pub fn settle(&mut self, Outcome { to, sequence, result }: Outcome, now: Time, entry: &mut Entry) {
        let queue = self.queues.get_mut(&to).expect("a queue outlasts its delivery");
        queue.is_sending = false;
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
