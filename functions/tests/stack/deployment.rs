//! Stacks made by `infra/deploy`, and the ways to look into them. Most tests share one.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, LazyLock},
    thread,
    time::Duration,
};

use daybook_aws::Resources;
use daybook_storage::{Storage, SystemClock};
use serde_json::Value;

const FUNCTIONS: [&str; 6] = ["scheduler", "poster", "shard", "aggregator", "notifier", "api"];
const READABLE_SECRETS: &str = "arn:aws:secretsmanager:us-east-1:000000000000:secret:readable-*";
const POLL_PAUSE: Duration = Duration::from_secs(1);
const POLLS_MAX: u32 = 300;

pub static STACK: LazyLock<Stack> = LazyLock::new(|| {
    // `localstack/test` names a build for Lambda's image.
    if let Some(functions) = env::var_os("DAYBOOK_TEST_FUNCTIONS") {
        return Stack::deploy("test", Path::new(&functions));
    }
    Stack::deploy_with("test", |binary, bootstrap| {
        run(Command::new("install").arg("-s").arg(binary).arg(bootstrap));
    })
});

pub struct Stack {
    pub name: String,
    pub url: String,
    pub key: String,
    /// Where a browser would find the console.
    pub origin: String,
}

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn binary(name: &str) -> PathBuf {
    Path::new(env!("CARGO_BIN_EXE_api")).with_file_name(name)
}

/// What the command printed. It must succeed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; run tests/run"));
    let [printed, complaints] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{command:?} failed:\n{printed}{complaints}");
    printed
}

/// The `daybook` command's answer. `place` names a folder or a deployment.
#[track_caller]
pub fn daybook(place: &[(&str, &str)], arguments: &[&str]) -> Value {
    let mut command = Command::new(binary("daybook"));
    serde_json::from_str(&run(command.env_clear().envs(place.iter().copied()).args(arguments).arg("--json")))
        .unwrap()
}

fn emulator() -> String {
    let endpoint = env::var("AWS_ENDPOINT_URL").unwrap_or_default();
    assert!(endpoint.starts_with("http://127.0.0.1:"), "no emulator on loopback: run tests/run");
    endpoint
}

/// The endpoint is spelt out because, for SQS, this CLI ignores the variable and calls the real AWS.
#[track_caller]
pub fn aws(arguments: &[&str]) -> Value {
    let printed =
        run(Command::new("aws").args(["--endpoint-url", &emulator(), "--output", "json"]).args(arguments));
    serde_json::from_str(&printed).unwrap_or_default()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list"))
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

impl Stack {
    /// Deploys what Cargo has just built. `package` makes a function's `bootstrap` from its binary.
    pub fn deploy_with(name: &str, package: impl Fn(&Path, &Path)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for function in FUNCTIONS {
            fs::create_dir(folder.path().join(function)).unwrap();
            package(&binary(function), &folder.path().join(function).join("bootstrap"));
        }
        Self::deploy(name, folder.path())
    }

    fn deploy(name: &str, functions: &Path) -> Self {
        let (emulator, name) = (emulator(), format!("{name}-{}", std::process::id()));
        let architecture = env::consts::ARCH.replace("aarch64", "arm64");
        let printed = run(Command::new(root().join("infra/deploy"))
            .args(["--stack", &name, "--architecture", &architecture, "--functions"])
            .arg(functions)
            .args(["Capacity=small", &format!("DatabaseSecrets={READABLE_SECRETS}")]));
        let exported = |name| printed.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        // The API's host name starts with its id, and resolves only on AWS.
        let origin = exported("export DAYBOOK_URL=").to_owned();
        let id = origin.split(['/', '.']).nth(2).unwrap();
        let url = format!("{emulator}/_aws/execute-api/{id}/$default");
        let stack = Self { name, url, origin, key: exported("export DAYBOOK_KEY=").to_owned() };
        stack.allow_plain_http();
        stack
    }

    /// The emulator speaks plain HTTP, and honours the bucket's refusal of that. The rest of the
    /// bucket's policy stays.
    fn allow_plain_http(&self) {
        let bucket = self.resource("Bucket");
        let deployed = aws(&["s3api", "get-bucket-policy", "--bucket", &bucket]);
        let mut policy: Value = serde_json::from_str(text(&deployed["Policy"])).unwrap();
        assert_eq!(policy["Statement"].as_array_mut().unwrap().remove(0)["Sid"], "OnlyTls");
        aws(&["s3api", "put-bucket-policy", "--bucket", &bucket, "--policy", &policy.to_string()]);
    }

    pub fn place(&self) -> [(&str, &str); 2] {
        [("DAYBOOK_URL", &self.url), ("DAYBOOK_KEY", &self.key)]
    }

    /// The name that the emulator gave to one of the template's resources.
    pub fn resource(&self, id: &str) -> String {
        let described = aws(&[
            "cloudformation",
            "describe-stack-resource",
            "--stack-name",
            &self.name,
            "--logical-resource-id",
            id,
        ]);
        text(&described["StackResourceDetail"]["PhysicalResourceId"]).to_owned()
    }

    /// The stack's storage, with the emulator's own credentials.
    pub fn storage(&self) -> Storage {
        let queue_url_prefix = self.resource("RunsQueue").strip_suffix("runs").unwrap().to_owned();
        let resources =
            Resources { bucket: self.resource("Bucket"), table: self.resource("Table"), queue_url_prefix };
        let configuration = daybook_aws::configuration_from_environment().unwrap();
        daybook_aws::storage(&configuration, resources, Arc::new(SystemClock::default()))
    }

    /// The lines of JSON that the functions have logged.
    pub fn logs(&self) -> Vec<Value> {
        let events = aws(&[
            "logs",
            "filter-log-events",
            "--log-group-name",
            &self.resource("Logs"),
            "--query",
            "events[].message",
        ]);
        items(&events)
            .iter()
            .flat_map(|event| text(event).lines())
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    /// Waits for the functions. If they never get there, it shows what they complained of.
    #[track_caller]
    pub fn eventually<T>(&self, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
        for _ in 0..POLLS_MAX {
            if let Some(found) = look() {
                return found;
            }
            thread::sleep(POLL_PAUSE);
        }
        panic!("gave up waiting for {what}; the logs say {:#?}", self.complaints());
    }

    /// A call that IAM denied shows here, even where the engine carried on without it.
    pub fn complaints(&self) -> Vec<String> {
        let is_complaint = |line: &Value| matches!(line["level"].as_str(), Some("WARN" | "ERROR"));
        self.logs().into_iter().filter(is_complaint).map(|line| line.to_string()).collect()
    }
}
