//! Daybook's storage on S3, DynamoDB and SQS.

mod failure;
mod objects;
mod queue;
mod table;

use std::{env, sync::Arc, time::Duration};

use aws_sdk_s3::config::{
    BehaviorVersion, Credentials, Region, SharedCredentialsProvider, timeout::TimeoutConfig,
};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
pub use aws_types::SdkConfig;
use daybook_storage::{Clock, Error, Result, Storage};

use crate::{objects::Bucket, queue::Queues, table::DynamoTable};

/// Requests that one call has in flight, when it takes more than one request can hold.
const PARALLEL_REQUESTS: usize = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_millis(3100);
/// For items and messages, which are small.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);
/// Enough for some gigabytes.
const OBJECT_ATTEMPT_TIMEOUT: Duration = Duration::from_secs(60);

/// The names of what a stack created.
#[derive(Debug, Clone)]
pub struct Resources {
    pub bucket: String,
    pub table: String,
    /// A lane's name completes it.
    pub queue_url_prefix: String,
}

impl Resources {
    pub fn from_environment() -> Result<Self> {
        Ok(Self {
            bucket: variable("DAYBOOK_BUCKET")?,
            table: variable("DAYBOOK_TABLE")?,
            queue_url_prefix: variable("DAYBOOK_QUEUE_URL_PREFIX")?,
        })
    }
}

fn variable(name: &str) -> Result<String> {
    env::var(name).map_err(|_| Error::Invalid(format!("{name} is not set")))
}

/// Takes the region and credentials from the variables that Lambda sets, and looks nowhere else.
pub fn configuration_from_environment() -> Result<SdkConfig> {
    let (id, secret) = (variable("AWS_ACCESS_KEY_ID")?, variable("AWS_SECRET_ACCESS_KEY")?);
    let credentials = Credentials::new(id, secret, variable("AWS_SESSION_TOKEN").ok(), None, "environment");
    Ok(configuration(variable("AWS_REGION")?, credentials, variable("AWS_ENDPOINT_URL").ok()))
}

/// An `endpoint` stands in for all of AWS.
pub fn configuration(region: String, credentials: Credentials, endpoint: Option<String>) -> SdkConfig {
    let client = aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring));
    let mut builder = SdkConfig::builder()
        .behavior_version(BehaviorVersion::v2026_12_14())
        .region(Region::new(region))
        .credentials_provider(SharedCredentialsProvider::new(credentials))
        .timeout_config(timeouts(ATTEMPT_TIMEOUT))
        .http_client(client.build_https());
    builder.set_endpoint_url(endpoint);
    builder.build()
}

fn timeouts(attempt: Duration) -> TimeoutConfig {
    TimeoutConfig::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .operation_attempt_timeout(attempt)
        .operation_timeout(attempt * 3)
        .build()
}

/// The clock paces the retries that the SDK leaves to its callers.
pub fn storage(configuration: &SdkConfig, resources: Resources, clock: Arc<dyn Clock>) -> Storage {
    let s3 = aws_sdk_s3::config::Builder::from(configuration)
        .timeout_config(timeouts(OBJECT_ATTEMPT_TIMEOUT))
        // An emulator has no host name for each bucket.
        .force_path_style(configuration.endpoint_url().is_some());
    let Resources { bucket, table, queue_url_prefix } = resources;
    Storage::new(
        Bucket { client: aws_sdk_s3::Client::from_conf(s3.build()), name: bucket, clock: clock.clone() },
        DynamoTable {
            client: aws_sdk_dynamodb::Client::new(configuration),
            name: table,
            clock: clock.clone(),
        },
        Queues { client: aws_sdk_sqs::Client::new(configuration), url_prefix: queue_url_prefix, clock },
    )
}

async fn in_parallel(requests: Vec<impl Future<Output = Result<()>>>) -> Result<()> {
    use futures_util::{StreamExt, TryStreamExt, stream};
    stream::iter(requests).buffer_unordered(PARALLEL_REQUESTS).try_collect().await
}
