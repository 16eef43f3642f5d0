//! Files and databases to events.
