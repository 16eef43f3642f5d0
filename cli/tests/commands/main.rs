//! The real binary, end to end. Most tests run twice: on a folder, and over `--url` on `daybook serve`.

/// Runs each of these functions, which take a [`desk::Desk`], in both places.
macro_rules! in_both_places {
    ($($test:ident),* $(,)?) => {
        mod on_a_folder {
            $(#[test] fn $test() { super::$test(&crate::desk::Desk::on_a_folder()) })*
        }
        mod over_url {
            $(#[test] fn $test() { super::$test(&crate::desk::Desk::over_url()) })*
        }
    };
}

mod administration;
#[cfg(target_os = "linux")]
mod bombs;
mod browser;
mod console;
mod contract;
mod desk;
#[cfg(target_os = "linux")]
mod faults;
mod guide;
mod ledger;
#[cfg(target_os = "linux")]
mod limits;
mod manners;
mod notices;
mod providers;
mod receivers;
mod reports;
mod schedule;
mod shop;
mod statistics;
mod upkeep;
