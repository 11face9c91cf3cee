//! Which schedulers there are, and what each leads.

use std::time::Duration;

use sqlx::AssertSqlSafe;
use watchpot_chassis::{Db, lease::Holder, with_pool};

/// How long an offer stands, and how long a lease that is handed over waits for its heir.
const OFFER: Duration = Duration::from_secs(3);

pub struct Candidates<'a>(pub &'a Db);

impl Candidates<'_> {
    /// Also forgets the offers that have lapsed.
    pub async fn offer(&self, Holder { id, address }: &Holder) -> sqlx::Result<()> {
        let (now, term) = (self.0.now(), OFFER.as_millis());
        let offer = format!(
            "INSERT INTO candidates VALUES ($1, $2, {now} + {term}) ON CONFLICT (holder) DO UPDATE SET expires = excluded.expires"
        );
        with_pool!(self.0, pool => {
            sqlx::query(AssertSqlSafe(offer)).bind(id).bind(address).execute(pool).await?;
            sqlx::query(AssertSqlSafe(format!("DELETE FROM candidates WHERE expires < {now}"))).execute(pool).await.map(drop)
        })
    }

    pub async fn withdraw(&self, Holder { id, .. }: &Holder) -> sqlx::Result<()> {
        with_pool!(self.0, pool => sqlx::query("DELETE FROM candidates WHERE holder = $1").bind(id).execute(pool).await.map(drop))
    }

    /// The one that leads the fewest namespaces, with their number.
    pub async fn least_busy(&self) -> sqlx::Result<Option<(Holder, usize)>> {
        let select = AssertSqlSafe(format!(
            "SELECT holder, address, (SELECT count(*) FROM leases WHERE leases.holder = candidates.holder) AS led
             FROM candidates WHERE expires > {} ORDER BY led, holder LIMIT 1",
            self.0.now()
        ));
        let found: Option<(String, String, i64)> =
            with_pool!(self.0, pool => sqlx::query_as(select).fetch_optional(pool).await?);
        Ok(found.map(|(id, address, led)| (Holder { id, address }, led as usize)))
    }

    /// Keeps a lease that has been released for `heir`, unless another has taken it already.
    pub async fn bequeath(&self, namespace: &str, heir: &Holder) -> sqlx::Result<()> {
        let (now, term) = (self.0.now(), OFFER.as_millis());
        let set = format!(
            "UPDATE leases SET holder = $2, address = $3, expires = {now} + {term} WHERE name = $1 AND expires <= {now}"
        );
        with_pool!(self.0, pool => {
            sqlx::query(AssertSqlSafe(set)).bind(namespace).bind(&heir.id).bind(&heir.address).execute(pool).await.map(drop)
        })
    }
}
