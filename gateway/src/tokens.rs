//! Tokens, which are stored as hashes, and `TokenService`.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use http::{HeaderMap, header::AUTHORIZATION};
use sha2::{Digest, Sha256};
use sqlx::migrate;
use tonic::{Request, Response, Status};
use watchpot_chassis::{
    Database, Db,
    db::{Migrations, unavailable},
    random_id, with_pool,
};
use watchpot_proto::{
    namespace,
    v1::{CreateTokenRequest, CreateTokenResponse, ErrorReason, Role, token_service_server::TokenService},
};

static MIGRATIONS: Migrations =
    Migrations { postgres: migrate!("migrations/postgres"), sqlite: migrate!("migrations/sqlite") };

/// How long a token is trusted before the database is asked again.
const REMEMBERED: Duration = Duration::from_secs(5);

type Hash = [u8; 32];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub role: Role,
    /// `None` for all.
    pub namespace: Option<String>,
}

#[derive(Clone)]
pub struct Tokens {
    db: Db,
    /// Only valid tokens enter, so guesses can't grow it.
    recent: Arc<Mutex<HashMap<Hash, (Grant, Instant)>>>,
}

impl Tokens {
    pub async fn open(database: &Database) -> anyhow::Result<Tokens> {
        Ok(Tokens { db: database.open("gateway", &MIGRATIONS).await?, recent: Arc::default() })
    }

    pub async fn create(&self, grant: &Grant) -> sqlx::Result<String> {
        let token = format!("wp_{}", random_id());
        let insert = "INSERT INTO tokens (hash, role, namespace) VALUES ($1, $2, $3)";
        with_pool!(&self.db, pool => {
            let query = sqlx::query(insert).bind(hash(&token).to_vec()).bind(grant.role.as_str_name());
            query.bind(&grant.namespace).execute(pool).await?;
        });
        Ok(token)
    }

    pub async fn find(&self, token: &str) -> sqlx::Result<Option<Grant>> {
        let hash = hash(token);
        if let Some((grant, _)) = self.recent.lock().unwrap().get(&hash).filter(|(_, read)| read.elapsed() < REMEMBERED)
        {
            return Ok(Some(grant.clone()));
        }
        let select = "SELECT role, namespace FROM tokens WHERE hash = $1";
        let row: Option<(String, Option<String>)> =
            with_pool!(&self.db, pool => sqlx::query_as(select).bind(&hash[..]).fetch_optional(pool).await?);
        let grant = row.and_then(|(role, namespace)| Some(Grant { role: Role::from_str_name(&role)?, namespace }));
        self.recent.lock().unwrap().extend(grant.clone().map(|grant| (hash, (grant, Instant::now()))));
        Ok(grant)
    }

    pub async fn authenticate(&self, headers: &HeaderMap) -> Result<Grant, Status> {
        let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, token)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
            return Err(ErrorReason::BadToken.status("send a token, as `authorization: Bearer TOKEN`"));
        };
        self.find(token.trim())
            .await
            .map_err(unavailable)?
            .ok_or_else(|| ErrorReason::BadToken.status("the token is not valid"))
    }
}

#[tonic::async_trait]
impl TokenService for Tokens {
    async fn create_token(
        &self,
        request: Request<CreateTokenRequest>,
    ) -> Result<Response<CreateTokenResponse>, Status> {
        let (role, all_namespaces) = (request.get_ref().role(), request.get_ref().all_namespaces);
        if role == Role::Unspecified {
            return Err(ErrorReason::BadRequest.status("`role` is missing"));
        }
        if all_namespaces && request.extensions().get::<Grant>().is_none_or(|caller| caller.namespace.is_some()) {
            return Err(ErrorReason::Forbidden.status("only a token for all namespaces can make another"));
        }
        let grant = Grant { role, namespace: (!all_namespaces).then(|| namespace(&request).to_owned()) };
        Ok(Response::new(CreateTokenResponse { token: self.create(&grant).await.map_err(unavailable)? }))
    }
}

fn hash(token: &str) -> Hash {
    Sha256::digest(token).into()
}
