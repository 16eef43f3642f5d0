use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use aws_sdk_sqs::types::{
    Message, MessageSystemAttributeName::ApproximateReceiveCount, SendMessageBatchRequestEntry,
};
use daybook_storage::{Clock, Delivery, Envelope, Error, Lane, Queue, Result, limits};

use crate::{
    failure::{Backoff, failure},
    in_parallel,
};

pub(crate) struct Queues {
    pub client: aws_sdk_sqs::Client,
    pub url_prefix: String,
    pub clock: Arc<dyn Clock>,
}

/// A whole batch may be no larger than one message.
fn batches(envelopes: Vec<Envelope>) -> Vec<Vec<Envelope>> {
    let mut batches: Vec<Vec<Envelope>> = Vec::new();
    for envelope in envelopes {
        let bytes =
            |batch: &[Envelope]| batch.iter().chain([&envelope]).map(|each| each.body.len()).sum::<usize>();
        match batches.last_mut() {
            Some(batch) if batch.len() < limits::MESSAGE_BATCH && bytes(batch) <= limits::MESSAGE_BYTES => {
                batch.push(envelope)
            }
            _ => batches.push(vec![envelope]),
        }
    }
    batches
}

/// The limits keep every duration far below the largest number.
fn seconds(duration: Duration) -> i32 {
    duration.as_secs().try_into().unwrap_or(i32::MAX)
}

/// On a standard queue, the group asks for fairness between tenants and implies no order.
fn entry(
    (index, Envelope { body, group, delay }): (usize, Envelope),
) -> Result<SendMessageBatchRequestEntry> {
    let entry = SendMessageBatchRequestEntry::builder().id(index.to_string()).message_body(body);
    let entry = entry.message_group_id(group).delay_seconds(seconds(delay));
    entry.build().map_err(|error| Error::Invalid(error.to_string()))
}

fn delivery(message: Message) -> Option<Delivery> {
    let receive_count = message.attributes?.get(&ApproximateReceiveCount)?.parse().ok()?;
    Some(Delivery { body: message.body?, receipt: message.receipt_handle?, receive_count })
}

impl Queues {
    fn url(&self, lane: Lane) -> String {
        format!("{}{}", self.url_prefix, lane.name())
    }

    async fn send_batch(&self, lane: Lane, batch: Vec<Envelope>) -> Result<()> {
        let doing = format!("sending to the {} queue", lane.name());
        let mut backoff = Backoff::new(&*self.clock, &doing);
        let mut entries: Vec<_> = batch.into_iter().enumerate().map(entry).collect::<Result<_>>()?;
        loop {
            let send =
                self.client.send_message_batch().queue_url(self.url(lane)).set_entries(Some(entries.clone()));
            let failed = send.send().await.map_err(|error| failure(&doing, &error))?.failed;
            if let Some(refused) = failed.iter().find(|failed| failed.sender_fault) {
                return Err(Error::Failed(format!("{doing}: {}", refused.code)));
            }
            entries.retain(|entry| failed.iter().any(|failed| failed.id == entry.id));
            if entries.is_empty() {
                return Ok(());
            }
            backoff.after("some messages failed").await?;
        }
    }
}

#[async_trait]
impl Queue for Queues {
    async fn send(&self, lane: Lane, envelopes: Vec<Envelope>) -> Result<()> {
        in_parallel(batches(envelopes).into_iter().map(|batch| self.send_batch(lane, batch)).collect()).await
    }

    async fn receive(&self, lane: Lane, max: usize, visibility: Duration) -> Result<Vec<Delivery>> {
        let receive = (self.client.receive_message().queue_url(self.url(lane)))
            .max_number_of_messages(max as i32)
            .visibility_timeout(seconds(visibility))
            .wait_time_seconds(0)
            .message_system_attribute_names(ApproximateReceiveCount);
        let reply = receive.send().await.map_err(|error| failure("receiving messages", &error))?;
        let deliveries: Option<_> = reply.messages.into_iter().flatten().map(delivery).collect();
        deliveries.ok_or_else(|| Error::Failed("a message lacks its body, receipt or count".into()))
    }

    async fn acknowledge(&self, lane: Lane, receipt: &str) -> Result<()> {
        let delete = self.client.delete_message().queue_url(self.url(lane)).receipt_handle(receipt);
        delete.send().await.map(drop).map_err(|error| failure("acknowledging a message", &error))
    }

    async fn release(&self, lane: Lane, receipt: &str, delay: Duration) -> Result<()> {
        let change =
            self.client.change_message_visibility().queue_url(self.url(lane)).receipt_handle(receipt);
        let reply = change.visibility_timeout(seconds(delay)).send().await;
        reply.map(drop).map_err(|error| failure("releasing a message", &error))
    }
}
