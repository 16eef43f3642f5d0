//! What AWS charges for, and the one table of its prices.

use std::{iter::Sum, ops::AddAssign};

pub const PRICES_OF: &str = "us-east-1 in January 2027, on arm64, without the free tier or stored data";

#[derive(Debug, Clone, Copy)]
pub enum Charge {
    GigabyteSecond,
    Invocation,
    /// Or a listing.
    ObjectPut,
    ObjectGet,
    ReadUnit,
    WriteUnit,
    QueueRequest,
    ApiRequest,
    ScheduledCall,
    LogKilobyte,
    AlarmMonth,
    MetricMonth,
}

/// In the order of [`Charge`]: its service, its name, and dollars for a million.
const PRICES: [(&str, &str, f64); 12] = [
    ("Lambda", "GB-seconds", 13.3334),
    ("Lambda", "invocations", 0.20),
    ("S3", "puts and listings", 5.00),
    ("S3", "gets", 0.40),
    ("DynamoDB", "read units", 0.125),
    ("DynamoDB", "write units", 0.625),
    // 0.10 of it is for fair queues.
    ("SQS", "requests", 0.50),
    ("API Gateway", "requests", 1.00),
    ("Scheduler", "calls", 1.00),
    ("CloudWatch", "kilobytes of logs", 0.50),
    ("CloudWatch", "alarm-months", 100_000.00),
    ("CloudWatch", "metric-months", 300_000.00),
];

/// How much of each [`Charge`] has been used.
#[derive(Debug, Clone, Copy, Default)]
pub struct Bill([f64; PRICES.len()]);

impl Bill {
    pub fn add(&mut self, charge: Charge, count: f64) {
        self.0[charge as usize] += count;
    }

    pub fn times(self, factor: f64) -> Self {
        Self(self.0.map(|count| count * factor))
    }

    /// Each charge's name, count and dollars.
    pub fn lines(&self) -> impl Iterator<Item = (String, f64, f64)> {
        let line =
            |(&(service, name, price), &count)| (format!("{service} {name}"), count, count * price / 1e6);
        PRICES.iter().zip(&self.0).map(line)
    }

    pub fn dollars(&self) -> f64 {
        self.lines().map(|(_, _, dollars)| dollars).sum()
    }
}

impl AddAssign for Bill {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count += more);
    }
}

impl Sum for Bill {
    fn sum<Bills: Iterator<Item = Self>>(bills: Bills) -> Self {
        let mut all = Self::default();
        bills.for_each(|bill| all += bill);
        all
    }
}
