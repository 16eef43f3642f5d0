//! The `daybook` command. It reads the command line, calls the API, and prints the answer.

mod client;
mod commands;
mod failure;
mod figures;
mod output;
mod session;
mod table;
mod waiting;

use std::process::ExitCode;

use clap::Parser;

use crate::{commands::Command, failure::Failure, session::Options};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Official reports and live statistics for every tenant, from the same events
#[derive(Parser)]
#[command(
    name = "daybook",
    version,
    max_term_width = 100,
    after_help = "\
Start here:
  daybook demo                             See it work, on sample data
  daybook init sales.csv                   Draft definitions from a file of your own
  daybook apply daybook.toml
  daybook import sales.csv
  daybook close --date 2026-06-11
  daybook show sales --date 2026-06-11

Exit status: 0 done, 1 refused or failed, 2 wrong usage."
)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

fn main() -> ExitCode {
    let CommandLine { command, options } = CommandLine::parse();
    let runtime = tokio::runtime::Runtime::new().map_err(Failure::because);
    let outcome = runtime.and_then(|runtime| runtime.block_on(command.run(options)));
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn examples(command: &clap::Command, found: &mut Vec<String>) {
        let help = command.get_after_help().map_or_default(ToString::to_string);
        let lines = help.lines().filter_map(|line| line.strip_prefix("  daybook "));
        found.extend(lines.filter_map(|line| line.split("  ").next()?.split(" >").next()).map(str::to_owned));
        command.get_subcommands().for_each(|command| examples(command, found));
    }

    #[test]
    fn every_command_has_an_example_and_every_example_is_right() {
        let root = CommandLine::command();
        let mut found = Vec::new();
        examples(&root, &mut found);
        for command in root.get_subcommands() {
            assert!(command.get_after_help().is_some(), "`{command}` has no example");
        }
        for example in found {
            let quoted_or_not = example.split('"').enumerate();
            let words = quoted_or_not.flat_map(|(place, text)| {
                if place % 2 == 1 { vec![text] } else { text.split_whitespace().collect() }
            });
            if let Err(error) = root.clone().try_get_matches_from(["daybook"].into_iter().chain(words)) {
                panic!("daybook {example}\n{error}");
            }
        }
    }
}
