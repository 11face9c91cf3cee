//! Paging. A token names the first item of the next page, so it stays valid across changes and restarts.

use std::str::FromStr;

use prost::Message;
use tonic::Status;
use watchpot_proto::{BATCH_BYTES, v1::ErrorReason};

const DEFAULT_SIZE: usize = 100;
const LARGEST_SIZE: usize = 10_000;

pub struct Page {
    room: usize,
    bytes: usize,
    pub next_token: String,
}

/// Where a page of a list that is in the order of some number begins.
pub fn number<T: FromStr>(token: &str) -> Result<Option<T>, Status> {
    let number = (!token.is_empty()).then(|| token.parse()).transpose();
    number.map_err(|_| ErrorReason::BadRequest.status("the page token is malformed"))
}

impl Page {
    pub fn new(size: u32) -> Page {
        let room = if size == 0 { DEFAULT_SIZE } else { LARGEST_SIZE.min(size as usize) };
        Page { room, bytes: 0, next_token: String::new() }
    }

    /// How many items it takes to fill it, and to know whether another follows.
    pub fn demand(&self) -> usize {
        self.room + 1
    }

    /// Takes the items that fit, each of which comes with the token of a page that would begin with it.
    pub fn fill<T: Message>(mut self, items: impl Iterator<Item = (impl ToString, T)>) -> (Vec<T>, String) {
        let fitting = items.take_while(|(token, item)| self.admits(item, || token.to_string()));
        (fitting.map(|(_, item)| item).collect(), self.next_token)
    }

    /// Whether `item` fits. If not, the next page will begin with it.
    pub fn admits(&mut self, item: &impl Message, token: impl FnOnce() -> String) -> bool {
        if self.room == 0 || self.bytes >= BATCH_BYTES {
            self.next_token = token();
            return false;
        }
        self.room -= 1;
        self.bytes += item.encoded_len();
        true
    }
}
