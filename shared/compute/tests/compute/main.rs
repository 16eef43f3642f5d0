mod artifacts;
mod cases;
mod partials;
mod properties;
mod segments;
mod support;
