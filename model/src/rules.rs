//! What the definitions ask Watchpot to do by itself: send alerts, and deal with zombies.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    Definitions, Place, limits,
    validate::{Checked, check_secret_name, require},
};

/// Runs or periods in a row that make a zombie.
pub const ZOMBIE_AFTER: u32 = 5;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AlertRule {
    /// None means all.
    pub when: Vec<Trouble>,
    pub tasks: Vec<String>,
    pub webhook_secret: Option<String>,
    pub signing_secret: Option<String>,
    pub email: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Trouble {
    Failed,
    Late,
    NoRunner,
    CanaryHalted,
    AtMax,
    ActuatorFailing,
    NoSamples,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Destination {
    /// The name of the secret that holds its URL.
    Webhook(String),
    Email(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ZombiePolicy {
    pub when: Vec<ZombieKind>,
    pub tasks: Vec<String>,
    pub after: Option<u32>,
    pub action: Option<ZombieAction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ZombieKind {
    Empty,
    Failing,
    Stuck,
    Orphan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ZombieAction {
    Pause,
    Succeed,
}

impl Trouble {
    pub const NAMES: [(&str, Trouble); 7] = [
        ("failed", Trouble::Failed),
        ("late", Trouble::Late),
        ("no_runner", Trouble::NoRunner),
        ("canary_halted", Trouble::CanaryHalted),
        ("at_max", Trouble::AtMax),
        ("actuator_failing", Trouble::ActuatorFailing),
        ("no_samples", Trouble::NoSamples),
    ];

    pub fn name(self) -> &'static str {
        Trouble::NAMES[self as usize].0
    }

    pub fn is_of_a_group(self) -> bool {
        matches!(self, Trouble::AtMax | Trouble::ActuatorFailing | Trouble::NoSamples)
    }
}

impl ZombieKind {
    pub const NAMES: [(&str, ZombieKind); 4] = [
        ("empty", ZombieKind::Empty),
        ("failing", ZombieKind::Failing),
        ("stuck", ZombieKind::Stuck),
        ("orphan", ZombieKind::Orphan),
    ];
}

impl ZombieAction {
    pub const NAMES: [(&str, ZombieAction); 2] = [("pause", ZombieAction::Pause), ("succeed", ZombieAction::Succeed)];
}

impl std::fmt::Display for Destination {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (Destination::Webhook(name) | Destination::Email(name)) = self;
        f.write_str(name)
    }
}

impl Definitions {
    /// Each with the name of the secret that its posts are signed with, as the first rule says that has one.
    pub fn destinations(&self) -> BTreeMap<Destination, Option<String>> {
        let mut destinations: BTreeMap<Destination, Option<String>> = BTreeMap::new();
        for rule in &self.alerts {
            for destination in rule.destinations() {
                let key = destinations.entry(destination).or_default();
                *key = key.take().or_else(|| rule.signing_secret.clone());
            }
        }
        destinations
    }
}

impl AlertRule {
    pub fn covers(&self, trouble: Trouble) -> bool {
        self.when.is_empty() || self.when.contains(&trouble)
    }

    pub fn destinations(&self) -> impl Iterator<Item = Destination> {
        let webhook = self.webhook_secret.clone().map(Destination::Webhook);
        webhook.into_iter().chain(self.email.iter().cloned().map(Destination::Email))
    }

    pub(crate) fn check(&self) -> Checked {
        require(self.destinations().next().is_some(), Place::Name, "an alert needs `webhook_secret` or `email`")?;
        for (key, name) in [("webhook_secret", &self.webhook_secret), ("signing_secret", &self.signing_secret)] {
            name.iter().try_for_each(|name| check_secret_name(key, name, Place::Key(key)))?;
        }
        let names_groups = self.when.iter().any(|trouble| trouble.is_of_a_group());
        let message = "`at_max`, `actuator_failing` and `no_samples` are troubles of groups, which a rule with `tasks` never hears of";
        require(!names_groups || self.tasks.is_empty(), Place::Key("tasks"), message)?;
        let is_signed_in_vain = self.signing_secret.is_some() && self.webhook_secret.is_none();
        require(!is_signed_in_vain, Place::Key("signing_secret"), "`signing_secret` needs a `webhook_secret`")?;
        let options = email_address::Options::default().without_display_text();
        self.email.iter().enumerate().try_for_each(|(index, address)| {
            let is_valid = email_address::EmailAddress::parse_with_options(address, options).is_ok();
            require(is_valid, Place::Item("email", index), &format!("`{address}` is not an e-mail address"))
        })
    }
}

impl ZombiePolicy {
    pub(crate) fn check(&self) -> Checked {
        require(!self.when.is_empty(), Place::Name, "a policy needs `when`: empty, failing, stuck or orphan")?;
        require(self.action.is_some(), Place::Name, "a policy needs an `action`: pause or succeed")?;
        let is_in_range = self.after.is_none_or(|after| (1..=limits::ZOMBIE_AFTER).contains(&after));
        require(is_in_range, Place::Key("after"), &format!("`after` goes from 1 to {}", limits::ZOMBIE_AFTER))?;
        let has_unfinished = self.when.iter().all(|kind| matches!(kind, ZombieKind::Failing | ZombieKind::Stuck));
        let message = "only a task that is failing or stuck has instances to mark as succeeded";
        require(has_unfinished || self.action != Some(ZombieAction::Succeed), Place::Key("action"), message)
    }
}
