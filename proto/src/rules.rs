//! Alert rules and zombie policies on the wire.

use watchpot_model::{
    AlertRule, Trouble, ZombieAction, ZombieKind, ZombiePolicy,
    group::{Mode, Strategy},
};

use crate::v1;

/// An enum of the model whose protobuf twin has the same values in the same order, after its `UNSPECIFIED`.
pub trait Twin: Sized {
    fn to_wire(self) -> i32;
    fn from_wire(wire: i32) -> Option<Self>;
}

macro_rules! twins {
    ($($name:ty),*) => {$(
        impl Twin for $name {
            fn to_wire(self) -> i32 {
                self as i32 + 1
            }

            fn from_wire(wire: i32) -> Option<Self> {
                Self::NAMES.into_iter().map(|(_, value)| value).find(|value| value.to_wire() == wire)
            }
        }
    )*};
}

twins!(Trouble, ZombieKind, ZombieAction, Mode, Strategy);

impl From<v1::AlertRule> for AlertRule {
    fn from(v1::AlertRule { when, tasks, webhook_secret, signing_secret, email }: v1::AlertRule) -> AlertRule {
        AlertRule {
            when: when.into_iter().filter_map(Twin::from_wire).collect(),
            tasks,
            webhook_secret,
            signing_secret,
            email,
        }
    }
}

impl From<AlertRule> for v1::AlertRule {
    fn from(AlertRule { when, tasks, webhook_secret, signing_secret, email }: AlertRule) -> v1::AlertRule {
        v1::AlertRule {
            when: when.into_iter().map(Twin::to_wire).collect(),
            tasks,
            webhook_secret,
            signing_secret,
            email,
        }
    }
}

impl From<v1::ZombiePolicy> for ZombiePolicy {
    fn from(v1::ZombiePolicy { when, tasks, after, action }: v1::ZombiePolicy) -> ZombiePolicy {
        ZombiePolicy {
            when: when.into_iter().filter_map(Twin::from_wire).collect(),
            tasks,
            after,
            action: Twin::from_wire(action),
        }
    }
}

impl From<ZombiePolicy> for v1::ZombiePolicy {
    fn from(ZombiePolicy { when, tasks, after, action }: ZombiePolicy) -> v1::ZombiePolicy {
        v1::ZombiePolicy {
            when: when.into_iter().map(Twin::to_wire).collect(),
            tasks,
            after,
            action: action.map_or(0, Twin::to_wire),
        }
    }
}

#[test]
fn twins_have_the_same_names() {
    macro_rules! check {
        ($($twin:ident),*) => {$(
            for (name, own) in $twin::NAMES {
                assert_eq!(v1::$twin::try_from(own.to_wire()).unwrap().to_string(), name);
            }
        )*};
    }
    check!(Trouble, ZombieKind, ZombieAction, Mode, Strategy);
}
