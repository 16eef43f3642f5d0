//! Conditional writes. Only a failed condition means that a race was lost: conflicts are retried.

use aws_sdk_dynamodb::{
    error::{BuildError, ProvideErrorMetadata},
    operation::transact_write_items::TransactWriteItemsError,
    types::{
        CancellationReason, ConditionCheck, Delete, DeleteRequest, Put, TransactWriteItem, WriteRequest,
    },
};
use daybook_storage::{Action, Error, Key, Result, Written};

use super::{
    DynamoTable,
    attributes::{Expression, from_item, from_key},
};
use crate::failure::{Backoff, failure};

const WRITING: &str = "writing to the table";

/// The SDK's five builders have these methods, and no trait in common.
macro_rules! on_table {
    ($builder:expr, $table:expr, $condition:expr) => {{
        let Expression { text, names, values } = $condition.into();
        $builder
            .table_name(&$table.name)
            .set_condition_expression(text)
            .set_expression_attribute_names(names)
            .set_expression_attribute_values(values)
    }};
}

fn malformed(error: BuildError) -> Error {
    Error::Invalid(error.to_string())
}

/// `None` if the write met a transaction, and should be tried again.
fn single_outcome<T>(
    sent: std::result::Result<T, impl ProvideErrorMetadata + std::error::Error>,
) -> Result<Option<Written>> {
    let Err(error) = sent else { return Ok(Some(Written::Committed)) };
    match error.code() {
        Some("ConditionalCheckFailedException") => Ok(Some(Written::Refused)),
        Some("TransactionConflictException") => Ok(None),
        _ => Err(failure(WRITING, &error)),
    }
}

/// `None` if the transaction met another or was throttled, and should be tried again.
fn cancelled_outcome(reasons: &[CancellationReason]) -> Result<Option<Written>> {
    let mut outcome = None;
    for reason in reasons {
        match reason.code().unwrap_or("None") {
            "None" | "TransactionConflict" | "ThrottlingError" | "ProvisionedThroughputExceeded" => {}
            "ConditionalCheckFailed" => outcome = Some(Written::Refused),
            code => {
                return Err(Error::Failed(format!(
                    "{WRITING}: {code}: {}",
                    reason.message().unwrap_or_default()
                )));
            }
        }
    }
    Ok(outcome)
}

fn new_token() -> String {
    format!("{:032x}", fastrand::u128(..))
}

impl DynamoTable {
    /// One put or delete costs half as much outside a transaction.
    pub(super) async fn write_one(&self, action: Action) -> Result<Written> {
        let mut backoff = Backoff::new(&*self.clock, WRITING);
        loop {
            let outcome = match action.clone() {
                Action::Put(item, condition) => {
                    let put = on_table!(self.client.put_item(), self, condition);
                    single_outcome(put.set_item(Some(from_item(item))).send().await)
                }
                Action::Delete(key, condition) => {
                    let delete = on_table!(self.client.delete_item(), self, condition);
                    single_outcome(delete.set_key(Some(from_key(key))).send().await)
                }
                Action::Check(..) => return self.transact(vec![action]).await,
            };
            match outcome? {
                Some(written) => return Ok(written),
                None => backoff.after("a transaction held the item").await?,
            }
        }
    }

    fn member(&self, action: Action) -> std::result::Result<TransactWriteItem, BuildError> {
        let member = TransactWriteItem::builder();
        let member = match action {
            Action::Put(item, condition) => member
                .put(on_table!(Put::builder(), self, condition).set_item(Some(from_item(item))).build()?),
            Action::Delete(key, condition) => member
                .delete(on_table!(Delete::builder(), self, condition).set_key(Some(from_key(key))).build()?),
            Action::Check(key, condition) => {
                let check = on_table!(ConditionCheck::builder(), self, condition);
                member.condition_check(check.set_key(Some(from_key(key))).build()?)
            }
        };
        Ok(member.build())
    }

    pub(super) async fn transact(&self, actions: Vec<Action>) -> Result<Written> {
        let members = actions.into_iter().map(|action| self.member(action).map_err(malformed));
        let request =
            self.client.transact_write_items().set_transact_items(Some(members.collect::<Result<_>>()?));
        let mut backoff = Backoff::new(&*self.clock, WRITING);
        let mut token = new_token();
        loop {
            let Err(error) = request.clone().client_request_token(&token).send().await else {
                return Ok(Written::Committed);
            };
            match error.as_service_error() {
                Some(TransactWriteItemsError::TransactionCanceledException(cancelled)) => {
                    if let Some(written) = cancelled_outcome(cancelled.cancellation_reasons())? {
                        return Ok(written);
                    }
                    token = new_token();
                    backoff.after("it was throttled or met another transaction").await?;
                }
                // An earlier try is still running, and the same token will learn how it ended.
                Some(TransactWriteItemsError::TransactionInProgressException(_)) => {
                    backoff.after("the transaction was still in progress").await?;
                }
                _ => return Err(failure(WRITING, &error)),
            }
        }
    }

    /// The keys are distinct, and few enough for one request.
    pub(super) async fn delete_batch(&self, keys: &[&Key]) -> Result<()> {
        let doing = "deleting items";
        let request = |key: &&Key| {
            let delete = DeleteRequest::builder()
                .set_key(Some(from_key(Key::clone(key))))
                .build()
                .map_err(malformed)?;
            Ok(WriteRequest::builder().delete_request(delete).build())
        };
        let mut requests: Vec<_> = keys.iter().map(request).collect::<Result<_>>()?;
        let mut backoff = Backoff::new(&*self.clock, doing);
        loop {
            match self.client.batch_write_item().request_items(&self.name, requests.clone()).send().await {
                Ok(reply) => {
                    requests =
                        reply.unprocessed_items.into_iter().flatten().flat_map(|(_, left)| left).collect()
                }
                Err(error) if error.code() == Some("TransactionConflictException") => {}
                Err(error) => return Err(failure(doing, &error)),
            }
            if requests.is_empty() {
                return Ok(());
            }
            backoff.after("some were left").await?;
        }
    }
}
