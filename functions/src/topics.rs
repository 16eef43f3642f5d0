//! Notices on SNS. The notifier's role decides which topics they can reach.

use async_trait::async_trait;
use aws_sdk_sns::{Client, error::ProvideErrorMetadata, types::MessageAttributeValue};
use daybook_aws::SdkConfig;
use daybook_courier::{TopicMessage, Topics};
use daybook_engine::notices::Setback;

pub struct Sns(Client);

impl Sns {
    pub fn new(configuration: &SdkConfig) -> Self {
        Self(Client::new(configuration))
    }
}

#[async_trait]
impl Topics for Sns {
    async fn publish(&self, topic: &str, message: TopicMessage<'_>) -> Result<(), Setback> {
        let mut request = self.0.publish().topic_arn(topic).message(message.body);
        for (name, value) in message.attributes {
            let value = MessageAttributeValue::builder().data_type("String").string_value(value).build();
            request = request.message_attributes(name, value.map_err(Setback::lasting)?);
        }
        // Only the code is kept: the text names the operator's account and role, and tenants read this.
        let sent = request.send().await;
        sent.map(drop)
            .map_err(|error| Setback::passing(format!("SNS: {}", error.code().unwrap_or("no answer"))))
    }
}
