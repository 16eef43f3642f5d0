//! Segments and the kernel. Everything here is synchronous, and none of it reads a clock.

pub mod batch;
pub mod identity;
pub mod segment;
