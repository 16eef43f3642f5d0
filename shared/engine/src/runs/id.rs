use std::{fmt, str::FromStr};

use daybook_model::{Period, TenantId, quoted};
use daybook_storage::Key;

use crate::{Error, Kind};

/// Names a run, and says where it is kept: `3f9c…c2.sales.2026-06-11.1`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId {
    pub tenant: TenantId,
    pub report: String,
    pub period: Period,
    pub revision: u32,
}

impl RunId {
    pub(crate) fn with_revision(&self, revision: u32) -> Self {
        Self { revision, ..self.clone() }
    }

    pub(crate) fn describe(&self) -> String {
        format!("revision {} of `{}` for {}", self.revision, self.report, self.period)
    }

    /// The run's place in one of its tenant's partitions. What belongs to it adds `/` and a name.
    pub(crate) fn key_in(&self, partition: &str) -> Key {
        let Self { tenant, report, period, revision } = self;
        Key::new(format!("t/{tenant}/{partition}"), format!("{report}/{period}/{revision:08}"))
    }

    pub(crate) fn key_of_part(&self, partition: &str, part: impl fmt::Display) -> Key {
        let Key { partition, sort } = self.key_in(partition);
        Key::new(partition, format!("{sort}/{part}"))
    }

    /// How the keys of the run's objects of one sort begin. It is no folder, as making one costs a sync.
    pub(crate) fn prefix_in(&self, area: &str) -> String {
        let Self { tenant, report, period, revision } = self;
        let period = period.to_string().to_lowercase().replace(':', "").replace('+', "p");
        format!("t/{tenant}/{area}/{report}={period}={revision}=")
    }

    fn parse(text: &str) -> Option<Self> {
        let (tenant, rest) = text.split_once('.')?;
        let (rest, revision) = rest.rsplit_once('.')?;
        let (report, period) = rest.rsplit_once('.')?;
        daybook_model::check_plain_name("report", report).ok()?;
        Some(Self {
            tenant: TenantId::parse(tenant)?,
            report: report.to_owned(),
            period: period.parse().ok()?,
            revision: revision.parse().ok()?,
        })
    }
}

pub(super) fn no_such_run(name: &str) -> Error {
    Kind::NotFound.because(format!("there is no run {}; `daybook runs` lists them", quoted(name)))
}

impl FromStr for RunId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text).ok_or_else(|| no_such_run(text))
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}.{}.{}", self.tenant, self.report, self.period, self.revision)
    }
}

daybook_model::stored_as_text!(RunId);

impl utoipa::PartialSchema for RunId {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        String::schema()
    }
}

impl utoipa::ToSchema for RunId {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_reads_back_whatever_its_report_and_period() {
        for text in ["00000000000000ff.sales.v2.2026-W24.31", "00000000000000ff.日报.2026-06-11T09+05:30.1"]
        {
            assert_eq!(text.parse::<RunId>().unwrap().to_string(), text);
        }
        for text in
            ["", "sales", "ff.sales.2026.1", "00000000000000ff.a/b.2026.1", "00000000000000ff.a.2026.x"]
        {
            assert_eq!(text.parse::<RunId>().unwrap_err().kind, Kind::NotFound);
        }
    }
}
