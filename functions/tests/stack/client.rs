//! Calling a deployment's API and its functions.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::{
    deployment::{Stack, aws},
    sales::write,
};

impl Stack {
    fn as_operator<Body>(
        &self,
        request: ureq::RequestBuilder<Body>,
        tenant: &str,
    ) -> ureq::RequestBuilder<Body> {
        let request = request.config().http_status_as_error(false).max_redirects(0).build();
        request.header("Authorization", format!("Bearer {}", self.key)).header("X-Tenant-UUID", tenant)
    }

    pub fn get(&self, tenant: &str, path: &str) -> ureq::http::Response<ureq::Body> {
        self.as_operator(ureq::get(format!("{}/api/{path}", self.url)), tenant).call().unwrap()
    }

    pub fn find(&self, tenant: &str, path: &str) -> Option<Value> {
        let mut response = self.get(tenant, path);
        response
            .status()
            .is_success()
            .then(|| serde_json::from_reader(response.body_mut().as_reader()).unwrap())
    }

    pub fn send_events(&self, tenant: &str, lines: &str) {
        let request = self.as_operator(ureq::post(format!("{}/api/events", self.url)), tenant);
        let mut response = request.content_type("application/x-ndjson").send(lines).unwrap();
        assert_eq!(response.status(), 202, "{:?}", response.body_mut().read_to_string());
    }

    pub fn invoke(&self, function: &str, event: &Value) -> Value {
        let folder = TempDir::new().unwrap();
        let payload = format!("fileb://{}", write(folder.path(), "event", &event.to_string()));
        let reply = write(folder.path(), "reply", "");
        aws(&[
            "lambda",
            "invoke",
            "--function-name",
            &self.resource(function),
            "--payload",
            &payload,
            &reply,
        ]);
        serde_json::from_str(&fs::read_to_string(reply).unwrap()).unwrap()
    }

    pub fn assert_no_complaints(&self) {
        let provoked = ["not a message", "withheld-"];
        let unexpected = |line: &String| !provoked.iter().any(|text| line.contains(text));
        assert_eq!(Vec::from_iter(self.complaints().into_iter().filter(unexpected)), [""; 0]);
    }
}
