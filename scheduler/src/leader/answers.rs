//! The latest answers to requests with an id, so that a client can retry a call whose answer was lost.

use std::collections::{BTreeMap, HashMap};

use prost::Message;
use sha2::{Digest, Sha256};
use tonic::Status;
use watchpot_proto::v1::ErrorReason;

use crate::store::{Answer, Entry};

const KEPT: usize = 10_000;
const KEPT_BYTES: usize = 32 << 20;
const ID_BYTES: usize = 128;

pub struct RequestId {
    id: String,
    /// Of the whole request, to tell a retry from a mistake.
    digest: Vec<u8>,
}

pub struct Answers {
    by_sequence: BTreeMap<i64, Answer>,
    sequences: HashMap<String, i64>,
    bytes: usize,
}

impl RequestId {
    /// `None` if `id` is empty.
    pub fn new<T: Message>(method: &str, id: &str, request: &T) -> Result<Option<RequestId>, Status> {
        if id.len() > ID_BYTES {
            return Err(ErrorReason::TooLarge.status(format!("a request id may have up to {ID_BYTES} bytes")));
        }
        let digest = || Sha256::new().chain_update(method).chain_update(request.encode_to_vec()).finalize().to_vec();
        Ok((!id.is_empty()).then(|| RequestId { id: id.to_owned(), digest: digest() }))
    }
}

impl Answers {
    pub fn new(by_sequence: BTreeMap<i64, Answer>) -> Answers {
        Answers {
            sequences: by_sequence.iter().map(|(&sequence, answer)| (answer.request_id.clone(), sequence)).collect(),
            bytes: by_sequence.values().map(|answer| answer.response.len()).sum(),
            by_sequence,
        }
    }

    /// The first answer for `id`, or else that of `change`, which joins it in `entry`.
    pub fn once<T: Message + Default>(
        &mut self,
        id: Option<RequestId>,
        entry: &mut Entry,
        change: impl FnOnce() -> Result<T, Status>,
    ) -> Result<T, Status> {
        let Some(RequestId { id, digest }) = id else { return change() };
        if let Some(first) = self.sequences.get(&id).map(|sequence| &self.by_sequence[sequence]) {
            let same_request = T::decode(&first.response[..]).ok().filter(|_| first.request_digest == digest);
            let reused = || ErrorReason::RequestIdReused.status(format!("the id `{id}` was used for another request"));
            return same_request.ok_or_else(reused);
        }
        let response = change()?;
        self.remember(Answer { request_id: id, request_digest: digest, response: response.encode_to_vec() }, entry);
        Ok(response)
    }

    fn remember(&mut self, answer: Answer, entry: &mut Entry) {
        let sequence = self.by_sequence.last_key_value().map_or(1, |(last, _)| last + 1);
        entry.answer(sequence, Some(&answer));
        self.bytes += answer.response.len();
        self.sequences.insert(answer.request_id.clone(), sequence);
        self.by_sequence.insert(sequence, answer);
        while (self.by_sequence.len() > KEPT || self.bytes > KEPT_BYTES)
            && let Some((sequence, oldest)) = self.by_sequence.pop_first()
        {
            entry.answer(sequence, None);
            self.bytes -= oldest.response.len();
            self.sequences.remove(&oldest.request_id);
        }
    }
}
