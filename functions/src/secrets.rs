//! Connection strings from Secrets Manager. A function's own variables and files hold none.

use async_trait::async_trait;
use aws_sdk_secretsmanager::{Client, error::ProvideErrorMetadata};
use daybook_readers::database::{Failure, SecretName, Secrets};

pub struct SecretsManager(Client);

impl SecretsManager {
    pub fn from_environment() -> Result<Self, crate::Error> {
        Ok(Self(Client::new(&daybook_aws::configuration_from_environment()?)))
    }
}

#[async_trait]
impl Secrets for SecretsManager {
    async fn reveal(&self, name: &SecretName) -> Result<String, Failure> {
        let failure = |cause: &str| Failure(format!("cannot read the secret {name}: {cause}"));
        let SecretName::SecretsManager(id) = name else {
            return Err(failure("on AWS, use secretsmanager:NAME"));
        };
        let answer = self.0.get_secret_value().secret_id(id).send().await;
        // The whole error could hold the response.
        let answer =
            answer.map_err(|error| failure(error.message().unwrap_or("Secrets Manager did not answer")))?;
        answer.secret_string.ok_or_else(|| failure("it is not text"))
    }
}
