//! `ZombieService`.

use std::{cmp::Reverse, collections::BTreeSet};

use tonic::{Request, Response, Status};
use watchpot_model::{ZOMBIE_AFTER, ZombieAction, ZombieKind, limits};
use watchpot_proto::{
    Twin, caller,
    v1::{self, ErrorReason, zombie_service_server::ZombieService},
    wire_duration,
};

use super::{
    Api,
    page::{self, Page},
    repairs::reason,
    selection::Selection,
};
use crate::{
    engine::{Engine, Zombie},
    leader::{Leader, RequestId},
};

#[tonic::async_trait]
impl ZombieService for Api {
    async fn list_zombies(
        &self,
        request: Request<v1::ListZombiesRequest>,
    ) -> Result<Response<v1::ListZombiesResponse>, Status> {
        let (leader, v1::ListZombiesRequest { filter, page_size, page_token }) = self.leadership.admit(request)?;
        let first = page::number(&page_token)?.unwrap_or(0);
        let listed = leader.read(move |Leader { engine, .. }| {
            let mut found = find(engine, filter.unwrap_or_default())?;
            found.sort_by_key(|zombie| Reverse((zombie.wasted, zombie.count)));
            let rest = found.iter().enumerate().skip(first).map(|(index, zombie)| (index, describe(engine, zombie)));
            let (zombies, next_page_token) = Page::new(page_size).fill(rest);
            Ok(v1::ListZombiesResponse { zombies, next_page_token })
        });
        listed.await.map(Response::new)
    }

    async fn clear_zombies(
        &self,
        request: Request<v1::ClearZombiesRequest>,
    ) -> Result<Response<v1::ClearZombiesResponse>, Status> {
        let (by, (leader, request)) = (caller(&request), self.leadership.admit(request)?);
        let id = RequestId::new("ClearZombies", &request.request_id, &request)?;
        let action = ZombieAction::from_wire(request.action)
            .ok_or_else(|| ErrorReason::BadRequest.status("`action` is missing"))?;
        let (reason, dry_run) = (reason(&request.reason)?, request.dry_run);
        let cleared = leader.write(id.filter(|_| !dry_run), move |engine| {
            let (mut tasks, mut instances) = (BTreeSet::new(), 0);
            for zombie in find(engine, request.filter.unwrap_or_default())? {
                let effect = match dry_run {
                    true => engine.effect_on(&zombie, action),
                    false => engine.clear_zombie(&zombie, action, by.clone(), &reason),
                };
                tasks.extend(effect.map(|_| zombie.task));
                instances += effect.unwrap_or(0);
            }
            Ok(v1::ClearZombiesResponse { tasks: tasks.len() as u32, instances: instances as u32 })
        });
        cleared.await.map(Response::new)
    }
}

fn find(engine: &Engine, v1::ZombieFilter { kinds, tasks, after }: v1::ZombieFilter) -> Result<Vec<Zombie>, Status> {
    let kinds: Option<BTreeSet<ZombieKind>> = kinds.into_iter().map(Twin::from_wire).collect();
    let mut kinds = kinds.ok_or_else(|| ErrorReason::BadRequest.status("`kinds` has an unknown kind"))?;
    if kinds.is_empty() {
        kinds = ZombieKind::NAMES.map(|(_, kind)| kind).into();
    }
    if after > limits::ZOMBIE_AFTER {
        return Err(ErrorReason::BadRequest.status(format!("`after` goes from 1 to {}", limits::ZOMBIE_AFTER)));
    }
    let after = if after == 0 { ZOMBIE_AFTER } else { after };
    let tasks = Selection::or_everything(v1::Selection { tasks, ..Default::default() })?.tasks(engine, |_| Ok(()))?;
    Ok(engine.zombies(&tasks, &Vec::from_iter(kinds), after))
}

fn describe(engine: &Engine, zombie: &Zombie) -> v1::Zombie {
    let task = engine.task(zombie.task.base());
    v1::Zombie {
        task: task.name.to_string(),
        kind: zombie.kind.to_wire(),
        owner: task.owner.clone().unwrap_or_default(),
        evidence: engine.evidence(zombie),
        count: zombie.count,
        wasted: Some(wire_duration(zombie.wasted)),
        core: engine.is_core_link(zombie.task),
        paused: engine.pause_of(zombie.task).is_some(),
    }
}
