//! The keys of an alert rule, and of a zombie policy.

use watchpot_model::{AlertRule, Trouble, ZombieAction, ZombieKind, ZombiePolicy};

use super::{
    keys::{choice, number, text, texts},
    yaml::{Node, Read},
};

pub fn alert(node: &Node) -> Read<AlertRule> {
    let mut rule = AlertRule::default();
    for (key, value) in node.entries()? {
        read_key!(key, value, {
            "when" => rule.when = choices(value, "trouble", &Trouble::NAMES)?,
            "tasks" => rule.tasks = some_texts(value)?,
            "webhook_secret" => rule.webhook_secret = Some(text(value)?),
            "signing_secret" => rule.signing_secret = Some(text(value)?),
            "email" => rule.email = texts(value)?,
        });
    }
    Ok(rule)
}

pub fn zombie_policy(node: &Node) -> Read<ZombiePolicy> {
    let mut policy = ZombiePolicy::default();
    for (key, value) in node.entries()? {
        read_key!(key, value, {
            "when" => policy.when = choices(value, "kind", &ZombieKind::NAMES)?,
            "tasks" => policy.tasks = some_texts(value)?,
            "after" => policy.after = Some(number(value)?),
            "action" => policy.action = Some(choice(value, "action", &ZombieAction::NAMES)?),
        });
    }
    Ok(policy)
}

fn choices<T: Copy>(node: &Node, what: &str, names: &[(&'static str, T)]) -> Read<Vec<T>> {
    some_texts(node)?;
    node.items().iter().map(|item| choice(item, what, names)).collect()
}

/// An empty list could mean none as well as all.
fn some_texts(node: &Node) -> Read<Vec<String>> {
    Some(texts(node)?)
        .filter(|texts| !texts.is_empty())
        .ok_or_else(|| node.problem("this list is empty, which could mean none or all"))
}
