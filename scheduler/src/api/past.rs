//! Adds to instances what has left the engine's memory.

use tonic::Status;
use watchpot_chassis::db::unavailable;
use watchpot_proto::v1;

use super::wire;
use crate::{engine::Key, leader::Handle};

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
