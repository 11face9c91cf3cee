//! `CapacityService`.

use std::collections::{BTreeMap, HashMap};

use tonic::{Request, Response, Status};
use watchpot_model::group::GROUP_LABEL;
use watchpot_proto::{
    Twin,
    internal::{self, capacity_service_server::CapacityService},
    v1::ErrorReason,
};

use super::{Api, fleet};
use crate::{
    engine::{Cordon, Engine, Prospect},
    leader::Leader,
};

#[tonic::async_trait]
impl CapacityService for Api {
    async fn get_groups(
        &self,
        request: Request<internal::GetGroupsRequest>,
    ) -> Result<Response<internal::GetGroupsResponse>, Status> {
        let (leader, internal::GetGroupsRequest { known_version }) = self.leadership.admit(request)?;
        let (graph, version) =
            leader.read(|Leader { engine, .. }| Ok((engine.graph().clone(), engine.version()))).await?;
        let groups = graph.definitions().groups.iter().filter(|_| known_version != Some(version));
        Ok(Response::new(internal::GetGroupsResponse { version, groups: groups.cloned().map(Into::into).collect() }))
    }

    async fn survey(
        &self,
        request: Request<internal::SurveyRequest>,
    ) -> Result<Response<internal::SurveyResponse>, Status> {
        let (leader, _) = self.leadership.admit(request)?;
        let groups = leader.read(|Leader { engine, .. }| Ok(survey(engine))).await?;
        Ok(Response::new(internal::SurveyResponse { groups }))
    }

    async fn retire(
        &self,
        request: Request<internal::RetireRequest>,
    ) -> Result<Response<internal::RetireResponse>, Status> {
        let (leader, internal::RetireRequest { group, runners }) = self.leadership.admit(request)?;
        let retired = leader.change(move |leader| leader.engine.retire_runners(&group, &runners)).await?;
        retired.map_err(|error| ErrorReason::TooLarge.status(error))?;
        Ok(Response::new(internal::RetireResponse {}))
    }

    async fn alarm(
        &self,
        request: Request<internal::AlarmRequest>,
    ) -> Result<Response<internal::AlarmResponse>, Status> {
        let (leader, internal::AlarmRequest { group, alarms }) = self.leadership.admit(request)?;
        let alarms = alarms.into_iter().filter_map(|alarm| Some((Twin::from_wire(alarm.trouble)?, alarm.summary)));
        leader.change(move |leader| leader.engine.alarm(&group, alarms.collect())).await?;
        Ok(Response::new(internal::AlarmResponse {}))
    }
}

fn survey(engine: &Engine) -> BTreeMap<String, internal::Prospect> {
    let may_lack_some = engine.runners().any(|runner| runner.offer.is_none());
    let prospect =
        |Prospect { slots, unforeseen }| internal::Prospect { slots, unforeseen, runners: Vec::new(), may_lack_some };
    let mut groups: BTreeMap<_, _> =
        engine.prospects().into_iter().map(|(group, own)| (group.name.clone(), prospect(own))).collect();
    // A runner that has lost its connection has no labels, and may still hold attempts.
    let retired = engine.cordons().filter_map(|cordon| match cordon {
        Cordon::Retired { runner, group } => Some((runner, group)),
        _ => None,
    });
    let retired: HashMap<_, _> = retired.collect();
    for runner in engine.runners() {
        let label = runner.offer.as_ref().and_then(|offer| offer.labels.get(GROUP_LABEL));
        if let Some(group) = label.or(retired.get(&runner.identity.name).copied()).and_then(|name| groups.get_mut(name))
        {
            group.runners.push(fleet::runner(engine, runner));
        }
    }
    groups
}
