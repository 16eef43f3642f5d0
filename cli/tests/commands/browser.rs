//! Just enough WebDriver to use the console as a person would.

use std::{env, path::Path, thread, time::Duration};

use serde_json::{Value, json};
use ureq::{Agent, http::Request};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const POLLS_MAX: u32 = 600;
pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    agent: Agent,
    session: String,
}

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run this test through tests/run"))
}

#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    for _ in 1..POLLS_MAX {
        if let Ok(found) = attempt() {
            return found;
        }
        thread::sleep(POLL_INTERVAL);
    }
    attempt().unwrap()
}

impl Browser {
    pub fn open(downloads: &Path) -> Self {
        let agent = Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let mut browser = Self { agent, session: format!("{}/session", setting("DAYBOOK_TEST_WEBDRIVER")) };
        let flags = setting("DAYBOOK_TEST_CHROMIUM_FLAGS");
        let options = json!({
            "args": flags.split_whitespace().chain(["--window-size=1280,1000"]).collect::<Vec<_>>(),
            "prefs": { "download.default_directory": downloads },
        });
        let wanted = json!({ "goog:chromeOptions": options, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let opened = browser.ask("POST", "", json!({ "capabilities": { "alwaysMatch": wanted } })).unwrap();
        browser.session += &format!("/{}", opened["sessionId"].as_str().unwrap());
        browser
    }

    fn ask(&self, method: &str, path: &str, body: Value) -> Result<Value, String> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.session));
        let mut response =
            self.agent.run(request.body(body.to_string()).unwrap()).map_err(|error| error.to_string())?;
        let mut answer: Value = serde_json::from_reader(response.body_mut().as_reader()).unwrap();
        if response.status().is_success() { Ok(answer["value"].take()) } else { Err(answer.to_string()) }
    }

    pub fn visit(&self, address: &str) {
        self.ask("POST", "/url", json!({ "url": address })).unwrap();
    }

    pub fn evaluate(&self, expression: &str) -> Result<Value, String> {
        self.ask("POST", "/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// Waits until the first element that matches has all these words, and gives its text.
    #[track_caller]
    pub fn reads(&self, selector: &str, words: &[&str]) -> String {
        eventually(|| {
            let text = self.evaluate(&format!("document.querySelector({}).innerText", json!(selector)))?;
            let text = text.as_str().unwrap().to_owned();
            if words.iter().all(|word| text.contains(word)) {
                Ok(text)
            } else {
                Err(format!("{words:?} are not in {text}"))
            }
        })
    }

    #[track_caller]
    fn act(&self, path: &str, action: &str, body: Value) {
        eventually(|| {
            let found = self.ask("POST", "/element", json!({ "using": "xpath", "value": path }))?;
            let element = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
            self.ask("POST", &format!("/element/{element}/{action}"), body.clone())
        });
    }

    /// The link or button with this label.
    #[track_caller]
    pub fn click(&self, label: &str) {
        self.act(&format!("(//a|//button)[normalize-space()='{label}']"), "click", json!({}));
    }

    #[track_caller]
    pub fn fill(&self, field: &str, text: &str) {
        self.act(&format!("//*[@name='{field}']"), "value", json!({ "text": text }));
    }

    /// Script errors, failed loads, and whatever the content policy has blocked.
    pub fn complaints(&self) -> Value {
        self.ask("POST", "/se/log", json!({ "type": "browser" })).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.agent.delete(&self.session).call().ok();
    }
}
