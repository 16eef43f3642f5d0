//! What the template must say, and that no emulator would miss.

use std::process::Command;

use daybook_storage::Lane;
use yaml_rust2::{Yaml, YamlLoader};

use crate::deployment::{root, run};

/// Intrinsic functions lose their tags: `!GetAtt Table.Arn` reads as `Table.Arn`.
pub struct Template(Yaml);

fn list(value: &Yaml) -> Vec<&Yaml> {
    match value {
        Yaml::Array(values) => values.iter().collect(),
        Yaml::Hash(values) => values.values().collect(),
        Yaml::BadValue => Vec::new(),
        value => vec![value],
    }
}

pub fn text(value: &Yaml) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value:?} is no text"))
}

fn texts(value: &Yaml) -> Vec<&str> {
    list(value).into_iter().map(text).collect()
}

fn number(value: &Yaml) -> i64 {
    value.as_i64().unwrap()
}

impl Template {
    pub fn load() -> Self {
        let source = std::fs::read_to_string(root().join("infra/template.yaml")).unwrap();
        Self(YamlLoader::load_from_str(&source).unwrap().remove(0))
    }

    /// The properties of the resource that a reference names.
    fn follow(&self, reference: &Yaml) -> &Yaml {
        self.named(text(reference).split('.').next().unwrap())
    }

    fn named(&self, name: &str) -> &Yaml {
        &self.0["Resources"][name]["Properties"]
    }

    pub fn all(&self, kind: &str) -> Vec<&Yaml> {
        let resources = list(&self.0["Resources"]).into_iter();
        resources
            .filter(|resource| text(&resource["Type"]) == kind)
            .map(|resource| &resource["Properties"])
            .collect()
    }

    /// Every action that a function's role allows, with its resource.
    fn grants(&self, function: &Yaml) -> Vec<(&str, &str)> {
        let role = self.follow(&function["Role"]);
        let managed = list(&role["ManagedPolicyArns"]).into_iter().map(|policy| self.follow(policy));
        let mut grants = Vec::new();
        for statement in managed
            .chain(list(&role["Policies"]))
            .flat_map(|policy| list(&policy["PolicyDocument"]["Statement"]))
        {
            for action in texts(&statement["Action"]) {
                grants.extend(texts(&statement["Resource"]).into_iter().map(|resource| (action, resource)));
            }
        }
        grants
    }
}

pub const ALARM: &str = "AWS::CloudWatch::Alarm";
const FUNCTION: &str = "AWS::Serverless::Function";

#[test]
fn cfn_lint_finds_nothing() {
    assert_eq!(run(Command::new("cfn-lint").arg(root().join("infra/template.yaml"))), "");
}

#[test]
fn each_lane_has_a_capped_queue_whose_failures_are_kept_and_watched() {
    let template = Template::load();
    let alarms = template.all(ALARM).into_iter();
    let watched: Vec<_> = alarms.filter_map(|alarm| alarm["Dimensions"][0]["Value"].as_str()).collect();
    let mut names = Vec::new();
    for function in template.all(FUNCTION) {
        assert!(function["ReservedConcurrentExecutions"].is_badvalue(), "throttling uses up receive counts");
        assert!(number(&function["Timeout"]) <= 900);
        for event in list(&function["Events"]).into_iter().map(|event| &event["Properties"]) {
            let queue = template.follow(&event["Queue"]);
            let dead_letters = &queue["RedrivePolicy"]["deadLetterTargetArn"];
            assert_eq!(texts(&event["FunctionResponseTypes"]), ["ReportBatchItemFailures"]);
            assert_eq!(text(&event["ScalingConfig"]["MaximumConcurrency"][0]), "Concurrency");
            assert!(number(&queue["VisibilityTimeout"]) >= 6 * number(&function["Timeout"]));
            assert!(number(&queue["RedrivePolicy"]["maxReceiveCount"]) >= 5);
            assert_eq!(number(&template.follow(dead_letters)["MessageRetentionPeriod"]), 14 * 86_400);
            assert!(watched.contains(&&*text(dead_letters).replace(".Arn", ".QueueName")));
            names.push(text(&queue["QueueName"]));
        }
    }
    assert_eq!(names, Lane::ALL.map(|lane| format!("${{AWS::StackName}}-{}", lane.name())));
}

#[test]
fn a_tick_that_fails_is_kept_and_the_api_answers_before_the_gateway_gives_up() {
    let template = Template::load();
    let on_failure = &template.named("Scheduler")["EventInvokeConfig"]["DestinationConfig"]["OnFailure"];
    for destination in
        [&on_failure["Destination"], &template.named("Tick")["Target"]["DeadLetterConfig"]["Arn"]]
    {
        assert_eq!(text(destination), "SchedulerDeadLetters.Arn");
    }
    assert!(number(&template.named("Api")["Timeout"]) < 30);
    assert_eq!(text(&template.named("HttpStage")["StageName"]), "$default");
}

#[test]
fn data_is_private_recoverable_and_outlives_the_stack() {
    let template = Template::load();
    for name in ["Table", "Bucket", "BucketPolicy"] {
        for policy in ["DeletionPolicy", "UpdateReplacePolicy"] {
            assert!(text(&template.0["Resources"][name][policy]).starts_with("Retain"), "{name} {policy}");
        }
    }
    let (table, bucket) = (template.named("Table"), template.named("Bucket"));
    assert_eq!(table["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"], Yaml::Boolean(true));
    assert_eq!(text(&bucket["VersioningConfiguration"]["Status"]), "Enabled");
    assert_eq!(list(&bucket["PublicAccessBlockConfiguration"]), [&Yaml::Boolean(true); 4]);
    assert!(!bucket["BucketEncryption"].is_badvalue());
    let tls = &template.named("BucketPolicy")["PolicyDocument"]["Statement"][0];
    assert_eq!(
        [text(&tls["Effect"]), text(&tls["Condition"]["Bool"]["aws:SecureTransport"])],
        ["Deny", "false"]
    );
}

#[test]
fn roles_name_their_actions_and_resources_and_only_the_poster_deletes_objects() {
    let template = Template::load();
    for function in template.all(FUNCTION) {
        let (role, grants) = (text(&function["Role"]), template.grants(function));
        let may = |wanted| grants.iter().any(|(action, _)| *action == wanted);
        let is_the_stacks = |resource: &str| resource.contains(".Arn") || resource == "${NoticesTopic}*";
        assert!(
            grants.iter().all(|(action, resource)| !action.contains('*') && is_the_stacks(resource)),
            "{role}"
        );
        assert_eq!(may("sns:Publish"), role == "NotifierRole.Arn", "{role}");
        assert_eq!(may("s3:GetObject"), may("s3:ListBucket"), "{role} could not tell that a key is missing");
        assert_eq!(may("s3:DeleteObject"), role == "PosterRole.Arn", "{role}");
    }
}
