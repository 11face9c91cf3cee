//! The engine's alerts become letters, wait in the durable `outbox`, and leave by `post`.

mod letter;
mod outbox;
mod post;

pub use letter::{Letter, letters, test_letter};
pub use outbox::Outbox;
pub use post::Post;
