//! Who asks for which page.

use std::{collections::HashMap, str::FromStr};

use axum::{
    RequestExt,
    extract::{FromRequest, Path, Request},
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, Uri, header::ACCEPT};
use tonic::Status;
use watchpot_chassis::Peer;
use watchpot_model::BASE_SCENARIO;
use watchpot_proto::{
    DEFAULT_NAMESPACE, NAMESPACE_HEADER,
    v1::{self, Role},
};

use crate::params::{Link, Params};

/// `call!(visit, InstanceServiceClient::why, request)` is the future of that call's answer.
macro_rules! call {
    ($visit:expr, $service:ident::$method:ident, $request:expr) => {
        async {
            // One task can have a million parents.
            let mut client = $service::new($visit.visitor.api.clone()).max_decoding_message_size(usize::MAX);
            client.$method($request).await.map(tonic::Response::into_inner)
        }
    };
}
pub(crate) use call;

#[derive(Clone)]
pub struct Visitor {
    /// The public API, which takes each call as this visitor's.
    pub api: Peer,
    pub name: String,
    pub role: Role,
    /// `None` for all.
    pub namespace: Option<String>,
}

#[derive(Clone)]
pub struct Visit {
    pub visitor: Visitor,
    /// From the path: the task, scenario or group, and what is to be done.
    pub name: String,
    pub action: String,
    pub params: Params,
    pub wants_events: bool,
    uri: Uri,
}

impl<S: Send + Sync> FromRequest<S> for Visit {
    type Rejection = Response;

    async fn from_request(mut request: Request, _: &S) -> Result<Visit, Response> {
        let refuse = |why: &str| (StatusCode::BAD_REQUEST, why.to_owned()).into_response();
        let path: Option<Path<HashMap<String, String>>> =
            request.extract_parts().await.map_err(IntoResponse::into_response)?;
        let part =
            |key| path.as_ref().and_then(|path| path.get(key)).map_or("", |part| part.trim_end_matches('~')).to_owned();
        let mut visitor: Visitor = request.extensions_mut().remove().expect("the gateway lets in nobody else");
        let (uri, wants_events) =
            (request.uri().clone(), request.headers().get(ACCEPT).is_some_and(|kind| kind == "text/event-stream"));
        let params = Params::of(request).await.map_err(|error| refuse(error.message()))?;
        if !params.get("namespace").is_empty() {
            let namespace = HeaderValue::from_str(params.get("namespace"))
                .map_err(|_| refuse("no namespace can have that name"))?;
            visitor.api =
                visitor.api.with_headers(move |headers| _ = headers.insert(NAMESPACE_HEADER, namespace.clone()));
        }
        Ok(Visit { visitor, name: part("name"), action: part("action"), params, wants_events, uri })
    }
}

impl Visit {
    pub fn get(&self, key: &str) -> &str {
        self.params.get(key)
    }

    pub fn text(&self, key: &str) -> String {
        self.get(key).trim().to_owned()
    }

    pub fn has(&self, key: &str) -> bool {
        !self.get(key).is_empty()
    }

    /// `None` if it is empty.
    pub fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>, Status> {
        let number = self.has(key).then(|| self.get(key).trim().parse()).transpose();
        number.map_err(|_| Status::invalid_argument(format!("`{key}` must be a whole number, not `{}`", self.get(key))))
    }

    pub fn namespace(&self) -> &str {
        let asked = Some(self.get("namespace")).filter(|name| !name.is_empty());
        asked.or(self.visitor.namespace.as_deref()).unwrap_or(DEFAULT_NAMESPACE)
    }

    /// Only to leave out buttons. The gateway decides.
    pub fn may_operate(&self) -> bool {
        matches!(self.visitor.role, Role::Operator | Role::Admin)
    }

    /// The instances of `task` that the URL names.
    pub fn selection(&self, task: &str) -> v1::Selection {
        v1::Selection {
            tasks: vec![task.to_owned()],
            period: self.text("period"),
            scenario: self.text("scenario"),
            ..Default::default()
        }
    }

    pub fn path(&self) -> &str {
        self.uri.path()
    }

    pub fn here(&self) -> Link {
        Link::of_uri(&self.uri).with("done", "")
    }

    /// To a page in the same namespace.
    pub fn link(&self, path: &str) -> Link {
        Link::new(path).with("namespace", self.get("namespace"))
    }

    /// To a task in the same scenario.
    pub fn task_link(&self, task: &str) -> Link {
        self.link("tasks").join(task).with("scenario", self.get("scenario"))
    }

    /// One that the scenario shares with `base` is still looked at from the scenario.
    pub fn instance_link(&self, instance: &v1::Instance) -> Link {
        let link = self.task_link(&instance.task).with("period", &instance.period_name);
        if instance.scenario == BASE_SCENARIO { link } else { link.with("scenario", &instance.scenario) }
    }
}
