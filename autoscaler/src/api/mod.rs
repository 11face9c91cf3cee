//! `ScalingService`. It checks each request, and passes it to the group's loop or to the store.

mod onboard;
mod reports;
pub mod wire;

use std::{sync::Arc, time::Duration};

use tonic::{Request, Response, Status, service::Routes};
use watchpot_chassis::page::{self, Page};
use watchpot_model::{Period, Time, check_plain_name, did_you_mean, group::Mode, limits};
use watchpot_proto::{
    caller, duration, namespace, time,
    v1::{
        self, ErrorReason,
        scaling_service_server::{ScalingService, ScalingServiceServer},
    },
};

use crate::{
    campaign::Leadership,
    control::{Command, Handle},
    policy::{Approval, EventPlan, Pin},
    roster::{Handles, Roster},
    store::HOUR,
};

/// The longest pin, and the longest event.
const YEAR: Duration = Duration::from_secs(366 * 86_400);

type Answer<T> = Result<Response<T>, Status>;

struct Api(Leadership);

pub fn routes(leadership: Leadership) -> Routes {
    Routes::new(ScalingServiceServer::new(Api(leadership)))
}

#[tonic::async_trait]
impl ScalingService for Api {
    async fn list_groups(&self, request: Request<v1::ListGroupsRequest>) -> Answer<v1::ListGroupsResponse> {
        let handles = self.roster().await?.current(namespace(&request)).await?;
        let v1::ListGroupsRequest { mut groups, page_size, page_token } = request.into_inner();
        groups.iter().try_for_each(|name| find(&handles, name).map(drop))?;
        groups.sort_unstable();
        let chosen =
            handles.range(page_token..).filter(|(name, _)| groups.is_empty() || groups.binary_search(name).is_ok());
        let (groups, next_page_token) = Page::new(page_size).fill(chosen.map(|(name, handle)| (name, handle.status())));
        Ok(Response::new(v1::ListGroupsResponse { groups, next_page_token }))
    }

    async fn list_decisions(&self, request: Request<v1::ListDecisionsRequest>) -> Answer<v1::ListDecisionsResponse> {
        let v1::ListDecisionsRequest { group, end_time, changes_only, page_size, page_token } = request.get_ref();
        let ((roster, handle), page) = (self.group(&request, group).await?, Page::new(*page_size));
        let (last, end) = (page::number(page_token)?.unwrap_or(i64::MAX), end_time.map_or(Time::LATEST, time));
        let stored = roster.tools.store.decisions(&handle.key, last, end, *changes_only, page.demand()).await?;
        let (decisions, next_page_token) = page.fill(stored.into_iter());
        Ok(Response::new(v1::ListDecisionsResponse { decisions, next_page_token }))
    }

    async fn list_readings(&self, request: Request<v1::ListReadingsRequest>) -> Answer<v1::ListReadingsResponse> {
        let v1::ListReadingsRequest { group, start_time, page_size, page_token } = request.get_ref();
        let ((roster, handle), page) = (self.group(&request, group).await?, Page::new(*page_size));
        let from = page::number(page_token)?.map(Time).or(start_time.map(time)).unwrap_or(Time::now() - HOUR);
        // An hour holds at least one reading, though that of the first may be too early.
        let stored = roster
            .tools
            .store
            .history(&handle.key, from.clamp(Time::EARLIEST, Time::LATEST), page.demand() + 1)
            .await?;
        let (readings, next_page_token) =
            page.fill(stored.into_iter().map(|minute| (minute.time.0, wire::reading(minute))));
        Ok(Response::new(v1::ListReadingsResponse { readings, next_page_token }))
    }

    async fn report_samples(&self, request: Request<v1::ReportSamplesRequest>) -> Answer<v1::ReportSamplesResponse> {
        let ignored = reports::take(&*self.roster().await?, namespace(&request), &request.get_ref().samples).await?;
        Ok(Response::new(v1::ReportSamplesResponse { ignored }))
    }

    async fn pin_group(&self, request: Request<v1::PinGroupRequest>) -> Answer<v1::PinGroupResponse> {
        let v1::PinGroupRequest { group, replicas, duration: length } = request.get_ref();
        let (replicas, length) = (size(*replicas)?, duration(length.unwrap_or_default()));
        require(!length.is_zero() && length <= YEAR, "a pin needs a duration, of up to a year")?;
        let pin = Pin { replicas, end: Time::now() + length, by: caller(&request).to_string() };
        let group = self.scaled(&request, group).await?.call(Command::Pin(Some(pin))).await?;
        Ok(Response::new(v1::PinGroupResponse { group: Some(group) }))
    }

    async fn unpin_group(&self, request: Request<v1::UnpinGroupRequest>) -> Answer<v1::UnpinGroupResponse> {
        let (_, handle) = self.group(&request, &request.get_ref().group).await?;
        Ok(Response::new(v1::UnpinGroupResponse { group: Some(handle.call(Command::Pin(None)).await?) }))
    }

    async fn approve_step(&self, request: Request<v1::ApproveStepRequest>) -> Answer<v1::ApproveStepResponse> {
        let v1::ApproveStepRequest { group, replicas } = request.get_ref();
        let approval = Approval { replicas: size(*replicas)?, by: caller(&request).to_string() };
        let group = self.scaled(&request, group).await?.call(Command::Approve(approval)).await?;
        Ok(Response::new(v1::ApproveStepResponse { group: Some(group) }))
    }

    async fn book_event(&self, request: Request<v1::BookEventRequest>) -> Answer<v1::BookEventResponse> {
        let (_, handle) = self.group(&request, &request.get_ref().group).await?;
        let v1::EventPlan { name, start_time, end_time, replicas, approve_expansion, .. } =
            request.get_ref().plan.clone().unwrap_or_default();
        check_plain_name("plan", &name).map_err(|why| ErrorReason::BadRequest.status(why))?;
        let Period { start, end } = v1::Period { start: start_time, end: end_time }.into();
        require(start_time.is_some() && start < end, "a plan needs a start, and an end after it")?;
        require(end > Time::now(), &format!("this plan has ended already, at {end}"))?;
        require(end.since(start) <= YEAR, "a plan lasts up to a year")?;
        let max = handle.group.max;
        require((1..=max).contains(&replicas), &format!("a plan books from 1 replica to the group's `max` of {max}"))?;

        let plan =
            EventPlan { period: Period { start, end }, replicas, approve_expansion, by: caller(&request).to_string() };
        Ok(Response::new(v1::BookEventResponse { group: Some(handle.call(Command::Plan(name, Some(plan))).await?) }))
    }

    async fn cancel_event(&self, request: Request<v1::CancelEventRequest>) -> Answer<v1::CancelEventResponse> {
        let v1::CancelEventRequest { group, name } = request.get_ref();
        let group = self.group(&request, group).await?.1.call(Command::Plan(name.clone(), None)).await?;
        Ok(Response::new(v1::CancelEventResponse { group: Some(group) }))
    }

    async fn onboard_group(&self, request: Request<v1::OnboardGroupRequest>) -> Answer<v1::OnboardGroupResponse> {
        let (roster, handle) = self.group(&request, &request.get_ref().group).await?;
        onboard::onboard(&roster.tools, &handle).await.map(Response::new)
    }
}

impl Api {
    /// One that has just started is given a moment to take the lease.
    async fn roster(&self) -> Result<Arc<Roster>, Status> {
        let mut leadership = self.0.clone();
        _ = tokio::time::timeout(Duration::from_millis(500), leadership.wait_for(Option::is_some)).await;
        self.0.borrow().clone().ok_or_else(|| ErrorReason::Unavailable.status("this autoscaler does not lead"))
    }

    async fn group<T>(&self, request: &Request<T>, name: &str) -> Result<(Arc<Roster>, Arc<Handle>), Status> {
        let roster = self.roster().await?;
        let handle = find(&roster.current(namespace(request)).await?, name)?.clone();
        Ok((roster, handle))
    }

    /// One whose size the autoscaler may change.
    async fn scaled<T>(&self, request: &Request<T>, name: &str) -> Result<Arc<Handle>, Status> {
        let (_, handle) = self.group(request, name).await?;
        let refusal =
            || ErrorReason::OnlyObserved.status(format!("the mode of {name} is `observe`, which changes nothing"));
        if handle.group.mode == Mode::Observe { Err(refusal()) } else { Ok(handle) }
    }
}

fn find<'a>(handles: &'a Handles, name: &str) -> Result<&'a Arc<Handle>, Status> {
    handles.get(name).ok_or_else(|| {
        let hint = did_you_mean(name, handles.keys().map(String::as_str));
        ErrorReason::NoSuchGroup.status(format!("no group is named `{name}`{hint}"))
    })
}

fn size(replicas: Option<u32>) -> Result<u32, Status> {
    let refusal = || ErrorReason::BadRequest.status(format!("`replicas` must be from 0 to {}", limits::REPLICAS));
    replicas.filter(|&replicas| replicas <= limits::REPLICAS).ok_or_else(refusal)
}

fn require(holds: bool, rule: &str) -> Result<(), Status> {
    if holds { Ok(()) } else { Err(ErrorReason::BadRequest.status(rule)) }
}
