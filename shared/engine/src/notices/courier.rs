//! The way out of the engine. It is passed in, so that only what sends carries a mail or HTTP client.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use daybook_model::Destination;
use serde::{Deserialize, Serialize};

use super::{Bulletin, SigningSecret};
use crate::Engine;

#[async_trait]
pub trait Courier: Send + Sync {
    /// Makes one attempt, which must end within a minute.
    async fn carry(&self, letter: &Letter) -> Result<(), Setback>;
}

/// A notice on its way.
#[derive(Clone)]
pub struct Letter {
    /// The same in every attempt.
    pub id: String,
    pub tenant: String,
    pub to: Destination,
    pub body: Body,
    /// A webhook is signed with each of these.
    pub secrets: Vec<SigningSecret>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Bulletin(Box<Bulletin>),
    /// Made-up figures, to try a subscription with.
    Sample(Box<Bulletin>),
    /// Asks the owner of an address to agree to mail, by passing the code on.
    Code {
        email: String,
        code: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Setback {
    /// The tenant's admins read it.
    pub cause: String,
    pub retry: Retry,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    /// Not sooner than this, nor than backing off would.
    After(Duration),
    Never,
}

impl Setback {
    pub fn passing(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), retry: Retry::After(Duration::ZERO) }
    }

    pub fn lasting(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), retry: Retry::Never }
    }
}

impl Engine {
    /// An engine without a courier stores notices, and leaves them to one that has.
    pub fn with_courier(self, courier: Arc<dyn Courier>) -> Self {
        Self { courier: Some(courier), ..self }
    }
}
