//! The loop that the engine drives: cut a block, parse it anywhere, absorb its findings.

use std::sync::Arc;

use daybook_compute::batch::Batch;
use daybook_model::{event, nearest, quoted};
use serde::{Deserialize, Serialize};

use crate::{
    evidence::Evidence,
    findings::Findings,
    formats::{self, Chunk, Format, Position},
    interpret::{self, Events, Origin, Prior},
    limits::{FIELDS_MAX, HEADER_ROWS_MAX},
    plan::{Plan, Request},
    problems::{Problem, Problems, Refusal},
    rows::too_many_fields,
    source::{Input, Source},
    summary::Summary,
};

pub(crate) const BLOCK_BYTES: usize = 4 << 20;
const CHECKPOINT_FORMAT: u32 = 1;
const HEADINGS_SHOWN_MAX: usize = 30;

/// How far a file has been read, and what was found. The default is the start.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    format: u32,
    position: Option<Position>,
    findings: Findings,
    /// The whole file's evidence, on a second reading.
    settled: Option<Arc<Evidence>>,
}

impl Default for Checkpoint {
    fn default() -> Self {
        Self { format: CHECKPOINT_FORMAT, position: None, findings: Findings::default(), settled: None }
    }
}

#[derive(Debug)]
pub enum Ending {
    Complete(Summary),
    /// Later values overturned a convention. Drop the file's batches and open it again from here.
    ReadAgain(Checkpoint),
}

pub struct Reader {
    input: Input,
    plan: Arc<Plan>,
    format: Box<dyn Format>,
    position: Position,
    findings: Findings,
    settled: Option<Arc<Evidence>>,
    block_bytes: usize,
    bytes_done: u64,
}

/// Whole records, ready to be parsed on any core.
pub struct Block {
    chunk: Chunk,
    plan: Arc<Plan>,
    prior: Prior,
}

impl Block {
    /// There are no events if the block has a problem.
    pub fn parse(self) -> (Events, Findings) {
        let mut findings = Findings::default();
        let rows = (self.chunk)(&self.plan, &mut findings.problems);
        (interpret::events(rows, Origin::File(&self.prior), &self.plan, &mut findings), findings)
    }
}

impl Reader {
    pub fn open(source: Arc<dyn Source>, request: Arc<Request>, from: Checkpoint) -> Result<Self, Refusal> {
        let input = Input::new(source);
        Self::open_input(input.clone(), request, from).map_err(|problem| refuse(&input, [problem]))
    }

    fn open_input(input: Input, request: Arc<Request>, from: Checkpoint) -> Result<Self, Problem> {
        let Checkpoint { format: version, position, mut findings, settled } = from;
        if version != CHECKPOINT_FORMAT {
            return Err(Problem::new("another release of Daybook began this import", "import it again"));
        }
        let plan = Arc::new(Plan::new(request)?);
        let mut opening = Findings::default();
        let (format, start) = formats::open(&input, &plan, &mut opening)?;
        if let Some(problem) = format.headings().and_then(|headings| missing_column(&plan, headings)) {
            return Err(problem);
        }
        if position.is_none() {
            findings = opening;
        }
        let position = position.unwrap_or(start);
        Ok(Self { input, plan, format, position, findings, settled, block_bytes: BLOCK_BYTES, bytes_done: 0 })
    }

    /// Cuts blocks of about this size, which must be several times that of any record.
    pub fn with_block_bytes(self, block_bytes: usize) -> Self {
        Self { block_bytes, ..self }
    }

    pub fn next_block(&mut self) -> Result<Option<Block>, Refusal> {
        if self.position.is_end {
            return Ok(None);
        }
        if self.findings.evidence.fields.len() > FIELDS_MAX {
            return Err(refuse(&self.input, [too_many_fields()]));
        }
        let chunk = self.format.next(&mut self.position, self.block_bytes);
        let chunk = chunk.map_err(|problem| refuse(&self.input, [problem]))?;
        self.bytes_done = self.bytes_done.max(self.input.reached());
        let prior = match &self.settled {
            Some(evidence) => Prior::Settled(evidence.clone()),
            None => Prior::SoFar(self.findings.evidence.clone()),
        };
        Ok(Some(Block { chunk, plan: self.plan.clone(), prior }))
    }

    /// Takes each block's findings, in order.
    pub fn absorb(&mut self, findings: Findings) {
        self.findings.merge(findings);
    }

    /// Whether this reading has met a problem, so that its batches are no use.
    pub fn is_spoiled(&self) -> bool {
        !self.findings.problems.is_empty()
    }

    /// Valid when every block that was handed out has been absorbed.
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            format: CHECKPOINT_FORMAT,
            position: Some(self.position),
            findings: self.findings.clone(),
            settled: self.settled.clone(),
        }
    }

    pub fn bytes_done(&self) -> u64 {
        if self.position.is_end { self.input.size() } else { self.bytes_done }
    }

    pub fn finish(self) -> Result<Ending, Refusal> {
        let Self { input, plan, findings, .. } = self;
        let evidence = &findings.evidence;
        if evidence.fields.len() > FIELDS_MAX {
            return Err(refuse(&input, [too_many_fields()]));
        }
        let headings: Vec<String> = evidence.fields.values().map(|field| field.heading.clone()).collect();
        if self.format.headings().is_none()
            && !headings.is_empty()
            && let Some(problem) = missing_column(&plan, &headings)
        {
            return Err(refuse(&input, [problem]));
        }
        let doubts = evidence.doubts(&plan);
        if !doubts.is_empty() {
            return Err(refuse(&input, doubts));
        }
        let is_upheld = findings.choices.iter().all(|choice| evidence.upholds(choice, plan.mapping()));
        if !is_upheld && self.settled.is_none() {
            let settled = Some(Arc::new(findings.evidence));
            return Ok(Ending::ReadAgain(Checkpoint { settled, ..Checkpoint::default() }));
        }
        if !findings.problems.is_empty() {
            return Err(findings.problems.refuse(input.name()));
        }
        Ok(Ending::Complete(Summary::new(input.name(), self.format.describe(), &plan, findings)))
    }
}

/// Reads a whole file into memory, on this thread.
pub fn read_all(
    source: Arc<dyn Source>,
    request: Arc<Request>,
) -> Result<(Vec<(usize, Batch)>, Summary), Refusal> {
    read_keeping(source, request, |_| true)
}

/// Reads a whole file, and keeps the batches that pass the test.
pub(crate) fn read_keeping(
    source: Arc<dyn Source>,
    request: Arc<Request>,
    keep: fn(&(usize, Batch)) -> bool,
) -> Result<(Vec<(usize, Batch)>, Summary), Refusal> {
    let mut from = Checkpoint::default();
    // A second reading never asks for a third.
    loop {
        let mut reader = Reader::open(source.clone(), request.clone(), from)?;
        let mut batches = Vec::new();
        while let Some(block) = reader.next_block()? {
            let (events, findings) = block.parse();
            batches.extend(events.into_iter().filter(keep));
            reader.absorb(findings);
        }
        match reader.finish()? {
            Ending::Complete(summary) => return Ok((batches, summary)),
            Ending::ReadAgain(checkpoint) => from = checkpoint,
        }
    }
}

pub(crate) fn refuse(input: &Input, problems: impl IntoIterator<Item = Problem>) -> Refusal {
    Refusal { unreadable: input.failure(), ..Problems::from_iter(problems).refuse(input.name()) }
}

fn missing_column(plan: &Plan, headings: &[String]) -> Option<Problem> {
    let names = crate::rows::field_names(headings).unwrap_or_default();
    let is_missing =
        |(_, column): &(&str, &str)| !names.iter().any(|name| *name == event::field_name(column));
    let (option, column) = plan.required_columns().into_iter().find(is_missing)?;
    let named = headings.iter().filter(|heading| !heading.is_empty());
    let listed: Vec<String> = named.clone().take(HEADINGS_SHOWN_MAX).map(|heading| quoted(heading)).collect();
    let advice = match nearest(column, named) {
        _ if plan.mapping().time_column.is_empty() && option == "--time-column" => {
            format!(
                "say which has the events' times with --time-column; a header must be in the first \
                 {HEADER_ROWS_MAX} rows"
            )
        }
        Some(nearest) => format!("did you mean {} in {option}?", quoted(&nearest)),
        None => format!("correct {option}"),
    };
    Some(Problem::new(format!("there is no column {}, only {}", quoted(column), listed.join(", ")), advice))
}
