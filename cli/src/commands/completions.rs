use clap::CommandFactory;

use crate::{CommandLine, failure::Result, output};

/// Print a script that completes commands and options in your shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook completions bash > ~/.local/share/bash-completion/completions/daybook
  daybook completions fish > ~/.config/fish/completions/daybook.fish")]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut CommandLine::command(), "daybook", &mut script);
        output::print_file(&script)
    }
}
