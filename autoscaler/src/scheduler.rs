//! What the autoscaler asks of one namespace's scheduler.

use std::{collections::BTreeSet, time::Duration};

use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until},
};
use tonic::{Request, Response, Status};
use watchpot_chassis::{Peer, call_in};
use watchpot_model::{Time, Trouble, group::Group};
use watchpot_proto::{
    Twin,
    internal::{self, capacity_service_client::CapacityServiceClient},
    v1::ErrorReason,
};

const TIMEOUT: Duration = Duration::from_secs(5);

/// After a survey, this many times as long as it took passes before the next, as dispatch waits for each.
const REST: u32 = 10;

struct Survey {
    asked: Time,
    answer: Result<internal::SurveyResponse, Status>,
    next: Instant,
}

pub struct Scheduler {
    pub namespace: String,
    client: CapacityServiceClient<Peer>,
    survey: Mutex<Option<Survey>>,
}

impl Scheduler {
    pub fn new(peer: Peer, namespace: String) -> Scheduler {
        let client = CapacityServiceClient::new(peer).max_decoding_message_size(usize::MAX);
        Scheduler { namespace, client, survey: Mutex::default() }
    }

    /// The applied version with its groups, unless it is the known one.
    pub async fn groups(&self, known_version: Option<u64>) -> Result<Option<(u64, Vec<Group>)>, Status> {
        let request = self.request(internal::GetGroupsRequest { known_version });
        let internal::GetGroupsResponse { version, groups } = answer(self.client.clone().get_groups(request)).await?;
        Ok((known_version != Some(version)).then(|| (version, groups.into_iter().map(Group::from).collect())))
    }

    /// As of `time` or later. The groups that ask for the same time share one survey.
    pub async fn prospect(&self, group: &str, time: Time) -> Result<internal::Prospect, Status> {
        let mut last = self.survey.lock().await;
        if last.as_ref().is_none_or(|last| !(time..=Time::now()).contains(&last.asked)) {
            sleep_until(last.as_ref().map_or_else(Instant::now, |last| last.next)).await;
            let (asked, began) = (Time::now(), Instant::now());
            let answer = answer(self.client.clone().survey(self.request(internal::SurveyRequest {}))).await;
            let rest = if answer.is_ok() { (began.elapsed() * REST).min(TIMEOUT) } else { Duration::ZERO };
            *last = Some(Survey { asked, answer, next: Instant::now() + rest });
        }
        let groups = &last.as_ref().expect("there is one by now").answer.as_ref().map_err(Status::clone)?.groups;
        groups.get(group).cloned().ok_or_else(|| ErrorReason::Unavailable.status("the group has just changed"))
    }

    pub async fn retire(&self, group: &str, runners: BTreeSet<String>) -> Result<(), Status> {
        let request = internal::RetireRequest { group: group.to_owned(), runners: runners.into_iter().collect() };
        answer(self.client.clone().retire(self.request(request))).await.map(drop)
    }

    pub async fn alarm(&self, group: &str, alarms: Vec<(Trouble, String)>) -> Result<(), Status> {
        let alarms =
            alarms.into_iter().map(|(trouble, summary)| internal::Alarm { trouble: trouble.to_wire(), summary });
        let request = internal::AlarmRequest { group: group.to_owned(), alarms: alarms.collect() };
        answer(self.client.clone().alarm(self.request(request))).await.map(drop)
    }

    fn request<T>(&self, message: T) -> Request<T> {
        call_in(&self.namespace, message)
    }
}

async fn answer<T>(call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T, Status> {
    let answered = tokio::time::timeout(TIMEOUT, call).await;
    Ok(answered.map_err(|_| ErrorReason::Unavailable.status("the scheduler does not answer"))??.into_inner())
}
