//! Adds to instances what has left the engine's memory.

use tonic::Status;
use watchpot_chassis::db::unavailable;
use watchpot_proto::v1;

use super::wire;
use crate::{engine::Key, leader::Handle};

const EARLIER_ATTEMPTS: usize = 100;

/// Fills in the attempt and the outputs of each period that has succeeded.
pub async fn complete(leader: &Handle, instances: &mut [(Key, v1::Instance)]) -> Result<(), Status> {
    let is_in_store = |(key, instance): &(Key, v1::Instance)| {
        key.is_period() && instance.result.is_some() && instance.attempt.is_none()
    };
    let keys: Vec<Key> = instances.iter().filter(|listed| is_in_store(listed)).map(|&(key, _)| key).collect();
    let past = leader.history.successes(&keys).await.map_err(unavailable)?;
    for (key, instance) in instances {
        if let Some((success, result)) = past.get(key).zip(instance.result.as_mut()) {
            (result.attempt, result.outputs) = (success.number, success.outputs().cloned().unwrap_or_default());
            instance.attempt = Some(wire::attempt(*key, success));
        }
    }
    Ok(())
}

pub async fn add_earlier_attempts(leader: &Handle, instances: &mut [(Key, v1::Instance)]) -> Result<(), Status> {
    let latest = |instance: &v1::Instance| instance.attempt_id().map_or(0, |id| id.number);
    let keys: Vec<Key> = instances.iter().filter(|(_, instance)| latest(instance) > 1).map(|&(key, _)| key).collect();
    let past = leader.history.attempts(&keys).await.map_err(unavailable)?;
    for (key, instance) in instances {
        let earlier = past.get(key).into_iter().flatten().rev().filter(|attempt| attempt.number < latest(instance));
        let brief = |attempt| v1::Attempt { outputs: Default::default(), ..wire::attempt(*key, attempt) };
        instance.earlier_attempts = earlier.take(EARLIER_ATTEMPTS).map(brief).collect();
        instance.earlier_attempts.reverse();
    }
    Ok(())
}
