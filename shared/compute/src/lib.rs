//! Segments and the kernel. Everything here is synchronous, and none of it reads a clock.

pub mod artifact;
pub mod batch;
pub mod binary;
pub mod figures;
pub mod identity;
pub mod kernel;
pub mod posting;
pub mod segment;
mod texts;
pub mod varint;
