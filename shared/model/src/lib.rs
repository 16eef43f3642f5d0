//! Daybook's words and pure rules. Nothing here reads a clock or touches storage.

pub mod event;
mod tenant_id;
mod window;

pub use tenant_id::TenantId;
pub use window::{Window, instant};
