#[path = "../../../tests/guides/statistics.rs"]
mod guide;

use crate::deployment::{STACK, daybook, text};

#[test]
fn the_walk_through_of_statistics_is_true() {
    let place = STACK.place();
    daybook(&place, &["tenant", "create", "counting", "--timezone", &guide::zone_at_noon()]);
    let admin = daybook(&place, &["key", "create", "--role", "admin", "--tenant", "counting"]);
    guide::walk_through(&STACK.url, text(&admin["key"]));
}
