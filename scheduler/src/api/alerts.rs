//! `AlertService`.

use futures::future::join_all;
use tonic::{Request, Response, Status};
use watchpot_model::Destination;
use watchpot_proto::{
    Twin, namespace, timestamp,
    v1::{self, alert_service_server::AlertService},
};

use super::{
    Api,
    page::{self, Page},
};
use crate::{
    alerts::test_letter,
    engine::{Incident, IncidentId},
    leader::Leader,
};

#[tonic::async_trait]
impl AlertService for Api {
    async fn list_alerts(
        &self,
        request: Request<v1::ListAlertsRequest>,
    ) -> Result<Response<v1::ListAlertsResponse>, Status> {
        let (leader, v1::ListAlertsRequest { page_size, page_token }) = self.leadership.admit(request)?;
        let first = IncidentId(page::number(&page_token)?.unwrap_or(0));
        let listed = leader.read(move |Leader { engine, outbox, .. }| {
            let all = engine.incidents(first).map(|(id, incident)| (id.0, alert(id, incident)));
            let (alerts, next_page_token) = Page::new(page_size).fill(all);
            Ok(v1::ListAlertsResponse { alerts, next_page_token, undelivered: outbox.undelivered() })
        });
        listed.await.map(Response::new)
    }

    async fn test_alerts(
        &self,
        request: Request<v1::TestAlertsRequest>,
    ) -> Result<Response<v1::TestAlertsResponse>, Status> {
        let (namespace, (leader, _)) = (namespace(&request).to_owned(), self.leadership.admit(request)?);
        let found = leader.read(|Leader { engine, outbox, .. }| {
            Ok((engine.graph().definitions().destinations(), outbox.post().clone()))
        });
        let (destinations, post) = found.await?;
        let deliver = async |(to, key): (Destination, Option<String>)| {
            let letter = test_letter(&namespace, &post.public_url, to);
            let error =
                post.deliver(&letter, key.as_deref()).await.err().map(|error| format!("{error:#}")).unwrap_or_default();
            v1::Delivery { destination: letter.to.to_string(), waiting: 0, error }
        };
        Ok(Response::new(v1::TestAlertsResponse { deliveries: join_all(destinations.into_iter().map(deliver)).await }))
    }
}

fn alert(id: IncidentId, incident: &Incident) -> v1::Alert {
    let (subject, none) = (incident.headline.subject.to_string(), String::new());
    let (task, group) = if incident.headline.trouble.is_of_a_group() { (none, subject) } else { (subject, none) };
    v1::Alert {
        id: id.0,
        trouble: incident.headline.trouble.to_wire(),
        task,
        group,
        period_name: incident.headline.period.clone().unwrap_or_default(),
        owner: incident.headline.owner.clone().unwrap_or_default(),
        blocked: incident.blocked as u32,
        start_time: Some(timestamp(incident.began)),
    }
}
