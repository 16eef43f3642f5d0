mod attributes;
mod write;

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use aws_sdk_dynamodb::types::AttributeValue::S;
use daybook_storage::{Action, Clock, DueItem, DuePlace, Item, Key, Page, Query, Result, Table, Written};
use jiff::Timestamp;

use self::attributes::{
    DUE_AT, DUE_INDEX, DUE_PARTITION, Decoder, PARTITION, SORT, from_key, from_place, number,
};
use crate::{failure::failure, in_parallel};

const DELETE_KEYS_MAX: usize = 25;

pub(crate) struct DynamoTable {
    pub client: aws_sdk_dynamodb::Client,
    pub name: String,
    pub clock: Arc<dyn Clock>,
}

#[async_trait]
impl Table for DynamoTable {
    async fn get(&self, key: &Key) -> Result<Option<Item>> {
        let get = self.client.get_item().table_name(&self.name).consistent_read(true);
        let reply = get.set_key(Some(from_key(key.clone()))).send().await;
        let item = reply.map_err(|error| failure("reading an item", &error))?.item;
        item.map(|item| Decoder(item).item()).transpose()
    }

    async fn query(&self, query: &Query) -> Result<Page<Item>> {
        // DynamoDB refuses a start outside the prefix. One that lies before it changes nothing, and
        // one past it never gets here.
        let after = query.after.as_ref().filter(|after| after.starts_with(&query.prefix));
        let mut request = (self.client.query().table_name(&self.name).consistent_read(true))
            .key_condition_expression("#partition = :partition")
            .expression_attribute_names("#partition", PARTITION)
            .expression_attribute_values(":partition", S(query.partition.clone()))
            .scan_index_forward(!query.descending)
            .set_exclusive_start_key(after.map(|after| from_key(Key::new(&query.partition, after))))
            .set_limit(query.limit.and_then(|limit| limit.try_into().ok()));
        if !query.prefix.is_empty() {
            request = request
                .key_condition_expression("#partition = :partition AND begins_with(#sort, :prefix)")
                .expression_attribute_names("#sort", SORT)
                .expression_attribute_values(":prefix", S(query.prefix.clone()));
        }
        let page = request.send().await.map_err(|error| failure("querying the table", &error))?;
        Ok(Page {
            items: page
                .items
                .into_iter()
                .flatten()
                .map(|item| Decoder(item).item())
                .collect::<Result<_>>()?,
            next: page.last_evaluated_key.map(|last| Decoder(last).key()).transpose()?.map(|key| key.sort),
        })
    }

    async fn due(&self, partition: u8, until: Timestamp, after: Option<&str>) -> Result<Page<DueItem>> {
        let (until, after) = (until.as_microsecond(), after.map(DuePlace::from_cursor).transpose()?);
        if after.as_ref().is_some_and(|after| after.microsecond > until) {
            return Ok(Page { items: Vec::new(), next: None });
        }
        let request = (self.client.query().table_name(&self.name).index_name(DUE_INDEX))
            .key_condition_expression("#partition = :partition AND #at <= :until")
            .expression_attribute_names("#partition", DUE_PARTITION)
            .expression_attribute_names("#at", DUE_AT)
            .expression_attribute_values(":partition", number(partition))
            .expression_attribute_values(":until", number(until))
            .set_exclusive_start_key(after.map(|after| from_place(partition, after)));
        let page = request.send().await.map_err(|error| failure("querying the index", &error))?;
        Ok(Page {
            items: page
                .items
                .into_iter()
                .flatten()
                .map(|item| Decoder(item).due_item())
                .collect::<Result<_>>()?,
            next: page
                .last_evaluated_key
                .map(|last| Decoder(last).place())
                .transpose()?
                .map(|last| last.to_cursor()),
        })
    }

    async fn write(&self, actions: Vec<Action>) -> Result<Written> {
        match <[Action; 1]>::try_from(actions) {
            Ok([action]) => self.write_one(action).await,
            Err(actions) => self.transact(actions).await,
        }
    }

    async fn delete(&self, keys: &[Key]) -> Result<()> {
        let distinct = Vec::from_iter(BTreeSet::from_iter(keys));
        in_parallel(distinct.chunks(DELETE_KEYS_MAX).map(|keys| self.delete_batch(keys)).collect()).await
    }
}
