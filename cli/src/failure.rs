//! Why a command stopped, and the exit status that says so.

use std::{io, path::Path, process::ExitCode};

use daybook_web::Problem;

use crate::output;

pub type Result<T = ()> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// The command line is wrong.
    Usage(String),
    /// The API said no.
    Refused(Problem),
    Failed(String),
    /// Whoever read the results has had enough, as `head` does.
    ClosedPipe,
}

impl Failure {
    pub fn because(message: impl ToString) -> Self {
        Self::Failed(message.to_string())
    }

    pub fn of_file(path: &Path, error: impl std::fmt::Display) -> Self {
        Self::Failed(format!("{}: {error}", path.display()))
    }

    /// Tells the user, and gives the exit status.
    pub fn report(self) -> ExitCode {
        let (message, status) = match self {
            Self::ClosedPipe => return ExitCode::SUCCESS,
            Self::Usage(message) => (message, 2),
            Self::Refused(Problem { detail: message, .. }) | Self::Failed(message) => (message, 1),
        };
        output::tell(format!("error: {message}"));
        ExitCode::from(status)
    }
}

impl From<daybook_engine::Error> for Failure {
    fn from(error: daybook_engine::Error) -> Self {
        Self::Refused(error.into())
    }
}

impl From<daybook_model::Invalid> for Failure {
    fn from(error: daybook_model::Invalid) -> Self {
        Self::Refused(error.into())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe { Self::ClosedPipe } else { Self::because(error) }
    }
}
