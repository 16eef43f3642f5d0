//! Replies that AWS sends and emulators never do, played to the real SDK.

use std::{
    assert_matches,
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use aws_sdk_s3::config::{Credentials, retry::RetryConfig};
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use daybook_aws::Resources;
use daybook_storage::{
    Action, Condition, Creation, Envelope, Error, Item, Key, Lane, ManualClock, Query, Storage, Tag, Written,
};
use jiff::Timestamp;
use serde_json::{Value, json};

/// A status and a body, or a connection that broke.
type Reply = Option<(u16, String)>;

#[derive(Debug, Clone, Default)]
struct Script {
    replies: Arc<Mutex<VecDeque<Reply>>>,
    requests: Arc<Mutex<Vec<HttpRequest>>>,
}

impl HttpConnector for Script {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        self.requests.lock().unwrap().push(request);
        let reply = self.replies.lock().unwrap().pop_front().expect("one request too many");
        let response = reply.map(|(status, body)| HttpResponse::new(status.try_into().unwrap(), body.into()));
        HttpConnectorFuture::ready(response.ok_or_else(|| ConnectorError::io("connection reset".into())))
    }
}

impl Script {
    fn play(replies: impl IntoIterator<Item = Reply>) -> (Self, Storage) {
        let script = Self { replies: Arc::new(Mutex::new(replies.into_iter().collect())), ..Self::default() };
        let connector = SharedHttpConnector::new(script.clone());
        let credentials = Credentials::new("test", "test", None, None, "test");
        let configuration =
            daybook_aws::configuration("us-east-1".into(), credentials, Some("http://127.0.0.1:9".into()))
                .into_builder()
                .http_client(http_client_fn(move |_, _| connector.clone()))
                .retry_config(RetryConfig::standard().with_max_backoff(Duration::from_millis(1)))
                .build();
        let resources =
            Resources { bucket: "bucket".into(), table: "table".into(), queue_url_prefix: "queue-".into() };
        (script, daybook_aws::storage(&configuration, resources, ManualClock::new(Timestamp::UNIX_EPOCH)))
    }

    /// What each request shows. Every reply must have been asked for.
    fn each<T>(&self, show: impl Fn(&HttpRequest) -> T) -> Vec<T> {
        assert_eq!(self.replies.lock().unwrap().len(), 0, "replies were left over");
        self.requests.lock().unwrap().iter().map(show).collect()
    }

    fn methods(&self) -> Vec<String> {
        self.each(|request| request.method().to_owned())
    }

    fn fields(&self, pointer: &str) -> Vec<Value> {
        self.each(|request| {
            serde_json::from_str::<Value>(&body(request))
                .unwrap()
                .pointer(pointer)
                .cloned()
                .unwrap_or_default()
        })
    }
}

fn body(request: &HttpRequest) -> String {
    String::from_utf8(request.body().bytes().unwrap().into()).unwrap()
}

fn ok(body: impl ToString) -> Reply {
    Some((200, body.to_string()))
}

fn s3_error(status: u16, code: &str) -> Reply {
    Some((status, format!("<Error><Code>{code}</Code></Error>")))
}

fn table_error(code: &str) -> Reply {
    Some((400, json!({"__type": code}).to_string()))
}

fn cancelled(codes: [&str; 2]) -> Reply {
    let reasons = codes.map(|code| json!({"Code": code}));
    Some((400, json!({"__type": "TransactionCanceledException", "CancellationReasons": reasons}).to_string()))
}

fn put(sort: &str) -> Action {
    Action::Put(
        Item { key: Key::new("p", sort), tag: Tag(1), body: "x".into(), due: None },
        Condition::Absent,
    )
}

fn key_attributes(sort: &str) -> Value {
    json!({"pk": {"S": "p"}, "sk": {"S": sort}})
}

#[tokio::test]
async fn a_conflicting_put_is_made_again_until_it_is_decided() {
    let conflict = || s3_error(409, "ConditionalRequestConflict");
    let (script, storage) = Script::play([conflict(), conflict(), ok("")]);
    assert_eq!(storage.objects.create("k", "mine".into()).await.unwrap(), Creation::Stored);
    assert_eq!(script.each(|request| request.headers().get("if-none-match") == Some("*")), [true; 3]);

    let (_, storage) = Script::play(vec![conflict(); 100]);
    assert_matches!(storage.objects.create("k", "mine".into()).await, Err(Error::Busy(_)));
}

#[tokio::test]
async fn a_refused_put_reads_back_to_learn_whose_write_it_met() {
    for (held, creation) in [("mine", Creation::Stored), ("theirs", Creation::Taken)] {
        let (script, storage) = Script::play([None, s3_error(412, "PreconditionFailed"), ok(held)]);
        assert_eq!(storage.objects.create("k", "mine".into()).await.unwrap(), creation);
        assert_eq!(script.methods(), ["PUT", "PUT", "GET"]);
    }
    let (script, storage) =
        Script::play([s3_error(412, "PreconditionFailed"), s3_error(404, "NoSuchKey"), ok("")]);
    assert_eq!(storage.objects.create("k", "mine".into()).await.unwrap(), Creation::Stored);
    assert_eq!(script.methods(), ["PUT", "GET", "PUT"]);
}

#[tokio::test]
async fn only_a_missing_key_is_absent() {
    for (status, code) in [(403, "AccessDenied"), (404, "NoSuchBucket")] {
        let (_, storage) = Script::play([s3_error(status, code)]);
        assert!(storage.objects.get("k").await.unwrap_err().to_string().contains(code));
    }
}

#[tokio::test]
async fn throttling_is_retried_and_then_reported_as_busy() {
    let (_, storage) = Script::play([s3_error(503, "SlowDown"), ok("bytes")]);
    assert_eq!(storage.objects.get("k").await.unwrap().unwrap(), "bytes");
    let (_, storage) = Script::play(vec![s3_error(503, "SlowDown"); 10]);
    assert_matches!(storage.objects.get("k").await, Err(Error::Busy(_)));
    let (_, storage) = Script::play(vec![table_error("ProvisionedThroughputExceededException"); 10]);
    assert_matches!(storage.table.write(vec![put("a")]).await, Err(Error::Busy(_)));
}

#[tokio::test]
async fn a_write_without_an_answer_has_failed_and_is_not_refused() {
    let (_, storage) = Script::play(vec![None; 10]);
    assert_matches!(storage.table.write(vec![put("a"), put("b")]).await, Err(Error::Failed(_)));
}

#[tokio::test]
async fn a_listing_passes_over_empty_pages() {
    let page = |contents| {
        ok(format!(
            "<ListBucketResult>{contents}<NextContinuationToken>more</NextContinuationToken></ListBucketResult>"
        ))
    };
    let (script, storage) =
        Script::play([page(""), page("<Contents><Key>a/1</Key><Size>3</Size></Contents>")]);
    let listed = storage.objects.list("a/", None).await.unwrap();
    assert_eq!((listed.items.len(), listed.next.as_deref()), (1, Some("a/1")));
    assert_eq!(script.each(|request| request.uri().contains("continuation-token=more")), [false, true]);
}

#[tokio::test]
async fn objects_that_a_delete_left_are_deleted_again_or_reported() {
    let left =
        |code| ok(format!("<DeleteResult><Error><Key>b</Key><Code>{code}</Code></Error></DeleteResult>"));
    let keys = ["a".to_owned(), "b".to_owned()];
    let (script, storage) = Script::play([left("InternalError"), ok("<DeleteResult/>")]);
    storage.objects.delete(&keys).await.unwrap();
    assert_eq!(
        script.each(|request| ["<Key>a<", "<Key>b<"].map(|key| body(request).contains(key))),
        [[true, true], [false, true]]
    );

    let (_, storage) = Script::play([left("AccessDenied")]);
    assert!(
        storage.objects.delete(&keys).await.unwrap_err().to_string().contains("deleting b: AccessDenied")
    );
}

#[tokio::test]
async fn only_a_failed_condition_refuses_a_transaction() {
    let write =
        async |replies: Vec<Reply>| Script::play(replies).1.table.write(vec![put("a"), put("b")]).await;
    for code in ["TransactionConflict", "ThrottlingError", "ProvisionedThroughputExceeded"] {
        assert_eq!(write(vec![cancelled(["None", code]), ok("{}")]).await.unwrap(), Written::Committed);
        assert_eq!(write(vec![cancelled([code, "ConditionalCheckFailed"])]).await.unwrap(), Written::Refused);
        assert_matches!(write(vec![cancelled([code, "None"]); 100]).await, Err(Error::Busy(_)));
    }
    assert_matches!(write(vec![cancelled(["None", "ValidationError"])]).await, Err(Error::Failed(_)));
}

#[tokio::test]
async fn a_transaction_keeps_its_token_while_its_outcome_is_unknown() {
    let in_progress = vec![table_error("TransactionInProgressException"); 9];
    let (script, storage) = Script::play(
        [vec![cancelled(["TransactionConflict", "None"]), None], in_progress, vec![ok("{}")]].concat(),
    );
    assert_eq!(storage.table.write(vec![put("a"), put("b")]).await.unwrap(), Written::Committed);
    let tokens = script.fields("/ClientRequestToken");
    assert_ne!(tokens[0], tokens[1]);
    assert!(tokens[1..].iter().all(|token| *token == tokens[1]), "{tokens:?}");
}

#[tokio::test]
async fn a_single_write_that_meets_a_transaction_is_made_again() {
    for action in [put("a"), Action::Delete(Key::new("p", "a"), Condition::Tagged(Tag(1)))] {
        let (script, storage) = Script::play([table_error("TransactionConflictException"), ok("{}")]);
        assert_eq!(storage.table.write(vec![action]).await.unwrap(), Written::Committed);
        assert_eq!(script.fields("/TableName"), ["table"; 2]);
    }
}

#[tokio::test]
async fn reads_are_consistent_and_an_empty_page_keeps_its_cursor() {
    let mut place = key_attributes("m");
    place["due_partition"] = json!({"N": "3"});
    place["due_at"] = json!({"N": "-5"});
    let empty = |last: &Value| ok(json!({"Items": [], "LastEvaluatedKey": last}));
    let (script, storage) = Script::play([ok("{}"), empty(&key_attributes("m")), empty(&place), ok("{}")]);

    assert_eq!(storage.table.get(&Key::new("p", "a")).await.unwrap(), None);
    let page = storage.table.query(&Query { partition: "p".into(), ..Query::default() }).await.unwrap();
    assert_eq!((page.items.len(), page.next.as_deref()), (0, Some("m")));
    let next = storage.table.due(3, Timestamp::UNIX_EPOCH, None).await.unwrap().next;
    assert_eq!(storage.table.due(3, Timestamp::UNIX_EPOCH, next.as_deref()).await.unwrap().next, None);

    assert_eq!(script.fields("/ConsistentRead"), [json!(true), json!(true), Value::Null, Value::Null]);
    assert_eq!(script.fields("/ExclusiveStartKey")[3], place);
}

#[tokio::test]
async fn unprocessed_deletes_are_sent_again() {
    let left = json!([{"DeleteRequest": {"Key": key_attributes("b")}}]);
    let (script, storage) = Script::play([ok(json!({"UnprocessedItems": {"table": left}})), ok("{}")]);
    storage.table.delete(&[Key::new("p", "a"), Key::new("p", "b")]).await.unwrap();
    assert_eq!(script.fields("/RequestItems/table")[1], left);
}

#[tokio::test]
async fn failed_messages_of_a_batch_are_sent_again_or_reported() {
    let envelopes = || {
        ["a", "b", "c"]
            .map(|body| Envelope { body: body.into(), group: "tenant".into(), delay: Duration::ZERO })
            .into()
    };
    let failed = |sender_fault| {
        ok(json!({"Successful": [], "Failed": [{"Id": "1", "Code": "Because", "SenderFault": sender_fault}]}))
    };
    let (script, storage) = Script::play([failed(false), ok(json!({"Successful": [], "Failed": []}))]);
    storage.queue.send(Lane::Today, envelopes()).await.unwrap();
    let again = json!([{"Id": "1", "MessageBody": "b", "DelaySeconds": 0, "MessageGroupId": "tenant"}]);
    assert_eq!(script.fields("/Entries")[1], again);

    let (_, storage) = Script::play([failed(true)]);
    assert!(storage.queue.send(Lane::Today, envelopes()).await.unwrap_err().to_string().contains("Because"));
}
