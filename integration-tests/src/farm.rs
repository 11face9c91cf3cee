//! The receiver of a webhook actuator, on a loopback port. Its replicas are only numbers, and are ready at once.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    thread,
};

use axum::{Router, extract::State, http::StatusCode, routing::post};
use serde_json::{Value, json};
use tokio::{net::TcpSocket, runtime, sync::watch};

/// For the group's `webhook`, whose secrets [`Farm::secrets`] has.
pub const WEBHOOK: &str = "{secret: FARM, signing_secret: FARM_KEY}";

#[derive(Clone)]
pub struct Farm {
    url: String,
    books: Arc<Mutex<Books>>,
    is_stalled: watch::Sender<bool>,
}

#[derive(Default)]
pub struct Books {
    /// By group and zone: the count, and the step that set it.
    pub counts: HashMap<(String, String), (u64, u64)>,
    /// Each `set` that has arrived.
    pub orders: Vec<Value>,
    /// The zone that fails. A group without zones has the empty one.
    pub down: Option<&'static str>,
}

impl Farm {
    pub fn start() -> Farm {
        let runtime = runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (_inside, socket) = (runtime.handle().enter(), TcpSocket::new_v4().unwrap());
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        // A thousand groups may connect at once.
        let (url, listener) = (format!("http://{}/", socket.local_addr().unwrap()), socket.listen(4096).unwrap());
        let farm = Farm { url, books: Arc::default(), is_stalled: watch::Sender::new(false) };
        let router = Router::new().route("/", post(answer)).with_state(farm.clone());
        thread::spawn(move || runtime.block_on(axum::serve(listener, router).into_future()));
        farm
    }

    pub fn secrets(&self) -> [(&'static str, String); 2] {
        [("WATCHPOT_SECRET_FARM", self.url.clone()), ("WATCHPOT_SECRET_FARM_KEY", "key".to_owned())]
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    pub fn count(&self, group: &str, zone: &str) -> u64 {
        self.books().counts.get(&(group.to_owned(), zone.to_owned())).map_or(0, |&(count, _)| count)
    }

    /// While it is stalled, an order arrives, and is neither carried out nor answered.
    pub fn stall(&self, is_stalled: bool) {
        self.is_stalled.send_replace(is_stalled);
    }
}

async fn answer(State(farm): State<Farm>, body: String) -> Result<String, StatusCode> {
    let message: Value = body.parse().unwrap();
    let [group, zone] = ["group", "zone"].map(|key| message[key].as_str().unwrap().to_owned());
    if farm.books().down == Some(&zone) {
        return Err(StatusCode::SERVICE_UNAVAILABLE);
    } else if message["action"] == "get" {
        return Ok(json!({ "replicas": farm.count(&group, &zone) }).to_string());
    }
    farm.books().orders.push(message.clone());
    _ = farm.is_stalled.subscribe().wait_for(|is_stalled| !is_stalled).await;
    let ([replicas, step], mut books) = (["replicas", "step"].map(|key| message[key].as_u64().unwrap()), farm.books());
    let current = books.counts.entry((group, zone)).or_default();
    if step >= current.1 {
        *current = (replicas, step);
    }
    Ok(String::new())
}
